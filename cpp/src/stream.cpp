#include "stream.hpp"

#include <algorithm>
#include <cmath>

namespace tubelet::host {
namespace {

constexpr double ASSUMED_RATE = 30;  // frames a second, where the caller gives no times
enum Column : size_t { SCORE = 4, CLASS, SHOWN, DETECTION };  // of an object, after its box
constexpr float DETECTED = 2;                                 // under SHOWN; 0 is hidden and 1 propagated

bool has_rows(const TensorSpec& spec) {
    return std::count(spec.shape.begin(), spec.shape.end(), decltype(spec.shape)::value_type("rows"));
}

Tensor first_state(const TensorSpec& spec) {
    static const std::map<std::string, int64_t> sizes = {{"batch", 1}, {"rows", padded_rows(0)}};
    Shape shape;
    for (const auto& size : spec.shape) {
        const auto* axis = std::get_if<std::string>(&size);
        shape.push_back(axis ? named(sizes, *axis, "first size for the axis") : std::get<int64_t>(size));
    }
    return Tensor::zeros(spec.dtype, shape);
}

Tensor scalar(double value) { return Tensor::of({1, 1}, std::vector<float>{static_cast<float>(value)}); }

Wake wake_of(const Tensors& tensors) {
    if (!tensors.count("wake")) return {};
    std::vector<float> columns = tensors.at("wake").floats();
    columns.resize(4);
    return {columns[0], columns[1], columns[2] != 0, columns[3] != 0};
}

bool is_keyframe(const Tensors& tensors) { return named(tensors, "keyframe", "tensor").count() != 0; }

}  // namespace

Stream::Stream(std::shared_ptr<Engine> engine, StreamOptions options, const Names& programs)
    : engine_(std::move(engine)),
      options_(std::move(options)),
      source_(manifest(), options_),
      mode_(options_.clip ? "clip" : "live") {
    if (options_.detector) engine_->load("detect.rgb");
    engine_->load(mode_ + ".rgb");
    for (const std::string& program : programs) engine_->load(program);
    Stream::clear();
}

void Stream::clear() {
    tensors_ = source_.tensors();
    for (const TensorSpec& spec : manifest().state) tensors_[spec.name] = first_state(spec);
    wake_ = {};
    seen_.reset();
    alive_.clear();
    ending_ = Ending::none;
    postponed_ = crowded_ = false;
    last_keyframe_ = count_;
}

void Stream::restart() {
    count_ = 0;
    shown_.clear();
    clear();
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
    tubelet_image image = check_image(given);
    const Region region = crop(image, options_.roi);
    const double next = count_ ? newest_.time + 1 / ASSUMED_RATE : 0;
    const double time = image.time == TUBELET_NO_TIME ? next : image.time;
    if (!std::isfinite(time) || (count_ && time < newest_.time)) {
        refuse("time ", time, ": must be seconds, no earlier than the last frame's; a reset starts anew");
    }
    if (options_.anchors && !count_) check_inside(*options_.anchors, region.size[0], region.size[1]);
    given_ = options_.anchors ? options_.anchors : check_detections(detections, manifest().labels.size());

    phase_ = Phase::running;
    if (!count_) start_ = time;
    newest_ = {count_++, time, image.tag, region, false, {}};
    offered_ = true;
    picture_.borrow(image);
    const auto frames = static_cast<float>(newest_.index - seen().index);
    if (!postponed_ && frames < wake_.frames && time - seen().time < wake_.seconds) {
        skipped();
        phase_ = Phase::idle;
        return;
    }
    const bool stepped = read_pixels(postponed_ || !wake_.idle);
    wake_ = wake_of(tensors_);
    newest_.keyframe = stepped && (postponed_ || is_keyframe(tensors_));
    settle(stepped);
}

void Stream::give(const tubelet_detections* detections) {
    expect(Phase::waiting);
    given_ = check_detections(detections, manifest().labels.size());
    phase_ = Phase::running;
    offered_ = given_.has_value();
    ending_ == Ending::none ? settle(true) : conclude(true);
}

Tensor Stream::elapsed() const { return scalar(newest_.time - seen().time); }

bool Stream::read_pixels(bool step) {
    tensors_["skipped"] = scalar(static_cast<double>(newest_.index - seen().index - 1));
    tensors_["elapsed"] = elapsed();
    tensors_["image"] = picture_.tensor();
    seen_ = {newest_.index, newest_.time};
    const std::string program = mode_ + "." + picture_.format();
    if (!step) {
        const Tensors trial = evaluate("check." + program, tensors_);
        if (wake_of(trial).idle && !is_keyframe(trial)) {
            update(tensors_, trial);
            return false;
        }
    }
    run(program);
    return true;
}

// A preset that cannot answer from the past alone needs its keyframes on time.
int64_t Stream::longest_wait() const { return manifest().runs_live() ? LONGEST_GAP : 0; }

// A keyframe waits for its detections, or for a frame that has some.
void Stream::settle(bool stepped) {
    if (newest_.keyframe) {
        if (!offered_ && newest_.index - last_keyframe_ >= longest_wait()) offered_ = true, given_.emplace();
        if (must_ask()) {
            phase_ = Phase::waiting;
            return;
        }
        newest_.keyframe = offered_, postponed_ = !offered_;
        if (offered_) last_keyframe_ = newest_.index;
    }
    answer(stepped);
    phase_ = Phase::idle;
}

void Stream::end(Ending ending) {
    expect(Phase::idle);
    if (ending == Ending::interrupt && options_.anchors) return;  // nothing could start its tracks again
    phase_ = Phase::running;
    ending_ = ending;
    const bool keyframe = step_to_end();
    if (keyframe && must_ask()) {
        phase_ = Phase::waiting;
        return;
    }
    conclude(keyframe);
}

void Stream::conclude(bool keyframe) {
    if (!offered_ && !longest_wait()) offered_ = true, given_.emplace();
    drain(keyframe && offered_);
    if (ending_ == Ending::flush) {
        restart();
    } else {
        const Tensor last_id = tensor("last_id");
        clear();
        tensors_["last_id"] = last_id;
    }
    phase_ = Phase::idle;
}

void Stream::detect() {
    run(given_ ? source_.accept(tensors_, newest_.region, *given_, newest_.order)
               : source_.detect(tensors_, newest_.region, picture_));
    const int64_t count = tensor("count").count();
    for (const std::string& name : manifest().program("select").outputs) trim(tensors_, name, count);
}

void Stream::associate(const std::string& also) {
    run("associate." + mode_);
    wake_ = wake_of(tensors_);
    const int64_t needed = tensor("count").count(), count = std::min(needed, manifest().most("rows"));
    crowded_ = needed > count;
    for (const TensorSpec& spec : manifest().state) {
        if (has_rows(spec)) trim(tensors_, spec.name, count);
    }
    trim(tensors_, also, count);
    const std::vector<int64_t> ids = tensor("ids").slice(1, 0, count).integers();
    alive_ = {ids.begin(), ids.end()};
}

void Stream::finish(const Pushed& pushed, const Tensor& objects, int64_t position, bool last) {
    const std::vector<float> rows = objects.slice(2, position, position + 1).floats();
    const std::vector<int64_t> ids = tensor("ids").integers();
    const auto columns = static_cast<size_t>(objects.size(3));
    if (columns <= SHOWN || rows.size() != ids.size() * columns)
        misfit("its objects and ids differ in shape");
    std::map<int64_t, const float*> shown;
    for (size_t row = 0; row < ids.size(); ++row) {
        if (rows[row * columns + SHOWN] != 0) shown[ids[row]] = &rows[row * columns];
    }
    Finished frame{pushed.index, pushed.time - start_, pushed.tag, pushed.keyframe, crowded_};
    for (const auto& [id, object] : shown) {
        for (size_t i = 0; i < 4; ++i) frame.boxes.push_back(pushed.region.to_pixels(object[i], i));
        frame.scores.push_back(object[SCORE]);
        frame.ids.push_back(id);
        frame.class_ids.push_back(options_.anchors ? -1 : std::llround(object[CLASS]));
        frame.detected.push_back(object[SHOWN] == DETECTED);
        const bool placed = frame.detected.back() && columns > DETECTION;
        const size_t place = placed ? static_cast<size_t>(std::llround(object[DETECTION])) : SIZE_MAX;
        frame.detection_indices.push_back(place < pushed.order.size() ? pushed.order[place] : -1);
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
