#include "stream.hpp"

#include <algorithm>
#include <cmath>

#include "image.hpp"

namespace tubelet::host {
namespace {

constexpr double ASSUMED_RATE = 30;  // frames a second, where the caller gives no times
constexpr int64_t ROW_STEP = 4;
enum Column : size_t { SCORE = 4, CLASS, SHOWN };  // of an object, after its box

int64_t bucket(int64_t count) { return (std::max<int64_t>(count, 1) + ROW_STEP - 1) / ROW_STEP * ROW_STEP; }

bool has_rows(const TensorSpec& spec) {
    return std::count(spec.shape.begin(), spec.shape.end(), decltype(spec.shape)::value_type("rows"));
}

Tensor first_state(const TensorSpec& spec) {
    static const std::map<std::string, int64_t> sizes = {{"batch", 1}, {"rows", ROW_STEP}};
    Shape shape;
    for (const auto& size : spec.shape) {
        const auto* axis = std::get_if<std::string>(&size);
        shape.push_back(axis ? named(sizes, *axis, "first size for the axis") : std::get<int64_t>(size));
    }
    return Tensor::zeros(spec.dtype, shape);
}

// The best `most` detections, as the detector would give them.
void write_detections(Detections given, int64_t most, const Box& scale, Tensors& tensors) {
    std::stable_sort(given.begin(), given.end(),
                     [](const auto& a, const auto& b) { return a.score > b.score; });
    given.resize(std::min(given.size(), static_cast<size_t>(most)));
    std::vector<float> boxes, scores;
    std::vector<int64_t> classes;
    for (const Detection& each : given) {
        for (size_t i = 0; i < 4; ++i) boxes.push_back(each.box[i] / scale[i]);
        scores.push_back(each.score);
        classes.push_back(each.class_id);
    }
    const int64_t rows = bucket(static_cast<int64_t>(given.size()));
    tensors["found_boxes"] = Tensor::of({1, rows, 4}, boxes);
    tensors["scores"] = Tensor::of({1, rows}, scores);
    tensors["classes"] = Tensor::of({1, rows}, classes);
}

}  // namespace

Stream::Stream(std::shared_ptr<Engine> engine, StreamOptions options, const Names& programs)
    : engine_(std::move(engine)), options_(std::move(options)), mode_(options_.clip ? "clip" : "live") {
    if (options_.detector) engine_->load("detect.rgb");
    engine_->load(mode_ + ".rgb");
    for (const std::string& program : programs) engine_->load(program);
    Stream::restart();
}

void Stream::restart() {
    tensors_ = options_.tensors();
    for (const TensorSpec& spec : manifest().state) tensors_[spec.name] = first_state(spec);
    count_ = 0;
    flushing_ = crowded_ = false;
    shown_.clear();
    alive_.clear();
}

void Stream::reset() {
    phase_ = Phase::running;
    finished_.clear();
    restart();
    phase_ = Phase::idle;
}

void Stream::expect(Phase phase) const {
    if (phase_ == phase) return;
    fail(TUBELET_ERROR_ORDER, phase_ == Phase::running ? "an earlier call failed; reset the stream"
                              : waiting()
                                  ? "the last frame is a keyframe; give its detections first"
                                  : "no frame waits for detections; give them when a call asks for them");
}

void Stream::push(const tubelet_image* given, const tubelet_detections* detections) {
    expect(Phase::idle);
    const tubelet_image& image = check_image(given);
    const double time = image.time != TUBELET_NO_TIME ? image.time : count_ ? time_ + 1 / ASSUMED_RATE : 0;
    if (!std::isfinite(time) || (count_ && time < time_)) {
        refuse("time ", time, ": must be seconds, no earlier than the last frame's; a reset starts anew");
    }
    const auto width = static_cast<float>(image.width), height = static_cast<float>(image.height);
    if (options_.anchors) {
        if (!count_) check_inside(*options_.anchors, width, height);
        given_ = options_.anchors;
    } else {
        given_ =
            detections ? std::optional(check_detections(detections, manifest().labels.size())) : std::nullopt;
    }

    phase_ = Phase::running;
    if (!count_) start_ = time_ = time;
    format_ = format_name(image);
    // A flush may run the detector on this frame, when the caller's buffer is long gone.
    tensors_["image"] = image_tensor(image, options_.clip && options_.detector && !given_, pixels_);
    tensors_["elapsed"] = Tensor::of({1, 1}, std::vector<float>{static_cast<float>(time - time_)});
    time_ = time;
    run(mode_ + "." + format_, tensors_);
    newest_ = {
        count_++, time - start_, image.tag, {width, height, width, height}, tensor("keyframe").count() != 0};
    carried();
    if (newest_.keyframe) return proceed();
    phase_ = Phase::idle;
}

void Stream::give(const tubelet_detections* detections) {
    expect(Phase::waiting);
    given_ = check_detections(detections, manifest().labels.size());
    phase_ = Phase::running;
    proceed();
}

void Stream::flush() {
    expect(Phase::idle);
    phase_ = Phase::running;
    flushing_ = true;
    if (ends_in_gap()) return proceed();
    drain();
    restart();
    phase_ = Phase::idle;
}

// The rest of a keyframe's work, if its detections can be had.
void Stream::proceed() {
    if (!given_ && !options_.detector) {
        phase_ = Phase::waiting;
        return;
    }
    detect();
    associate();
    phase_ = Phase::idle;
    if (flushing_) flush();
}

void Stream::detect() {
    if (given_) {
        write_detections(*given_, named(manifest().axes, "found", "axis").most, newest_.scale, tensors_);
        run(options_.anchors ? "accept" : "select", tensors_);
    } else {
        run("detect." + format_, tensors_);
    }
    const int64_t rows = bucket(tensor("count").count());
    for (const char* name : {"found_boxes", "scores", "classes"}) cut(name, rows);
}

void Stream::cut(const std::string& name, int64_t rows) { tensors_[name] = tensor(name).slice(1, 0, rows); }

void Stream::compact(const std::string& also) {
    const int64_t needed = tensor("count").count();
    const int64_t count = std::min(needed, named(manifest().axes, "rows", "axis").most);
    crowded_ = needed > count;
    for (const TensorSpec& spec : manifest().state) {
        if (has_rows(spec)) cut(spec.name, bucket(count));
    }
    cut(also, bucket(count));
    const std::vector<int64_t> ids = tensor("ids").slice(1, 0, count).integers();
    alive_ = {ids.begin(), ids.end()};
}

void Stream::finish(const Pushed& pushed, int64_t position, bool last) {
    const std::vector<float> objects = tensor("objects").slice(2, position, position + 1).floats();
    const std::vector<int64_t> ids = tensor("ids").integers();
    const auto columns = static_cast<size_t>(tensor("objects").size(3));
    if (columns <= SHOWN || objects.size() != ids.size() * columns)
        misfit("its objects and ids differ in shape");
    std::map<int64_t, const float*> shown;
    for (size_t row = 0; row < ids.size(); ++row) {
        if (objects[row * columns + SHOWN] != 0) shown[ids[row]] = &objects[row * columns];
    }
    Finished frame{pushed, crowded_, {}, {}, {}, {}, {}};
    for (const auto& [id, object] : shown) {
        for (size_t i = 0; i < 4; ++i) frame.boxes.push_back(object[i] * pushed.scale[i]);
        frame.scores.push_back(object[SCORE]);
        frame.ids.push_back(id);
        frame.class_ids.push_back(options_.anchors ? -1 : std::llround(object[CLASS]));
        shown_.insert(id);
    }
    for (const int64_t id : shown_) {
        if (last || !alive_.count(id)) frame.ended_ids.push_back(id);
    }
    for (const int64_t id : frame.ended_ids) shown_.erase(id);
    finished_.push_back(std::move(frame));
}

std::optional<Finished> Stream::read() {
    if (finished_.empty()) return std::nullopt;
    Finished frame = std::move(finished_.front());
    finished_.pop_front();
    return frame;
}

}  // namespace tubelet::host
