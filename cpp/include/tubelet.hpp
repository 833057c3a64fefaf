// Tubelet for C++17: handles that free themselves, frames that own their data, and errors as exceptions.
// The rules for threads, and the meaning of each field, are in tubelet.h.
#ifndef TUBELET_HPP
#define TUBELET_HPP

#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tubelet.h"

namespace tubelet {

class Error : public std::runtime_error {
public:
    explicit Error(tubelet_status code) : std::runtime_error(tubelet_last_error()), status(code) {}
    tubelet_status status;
};

struct EngineOptions : tubelet_engine_options {
    EngineOptions() : tubelet_engine_options TUBELET_ENGINE_OPTIONS_INIT {}
};

struct StreamOptions : tubelet_stream_options {
    StreamOptions() : tubelet_stream_options TUBELET_STREAM_OPTIONS_INIT {}
};

struct Image : tubelet_image {
    Image() : tubelet_image TUBELET_IMAGE_INIT {}
};

using Box = std::array<float, 4>;  // corners, pixels

struct Detection {
    Box box;
    float score;
    int64_t class_id;
};

struct Object {
    int64_t id;
    Box box;
    float score;
    int64_t class_id;
    bool detected = false;
    int64_t detection_index = -1;
};

struct Frame {
    int64_t index;
    double time;
    uint64_t tag;
    bool keyframe, crowded;
    std::vector<Object> objects;
    std::vector<int64_t> ended_ids;
};

namespace detail {

inline void check(tubelet_status status) {
    if (status < 0) throw Error(status);
}

struct Free {
    void operator()(tubelet_engine* engine) const { tubelet_engine_free(engine); }
    void operator()(tubelet_stream* stream) const { tubelet_stream_free(stream); }
};

struct Columns {
    explicit Columns(const std::vector<Detection>& detections) {
        for (const Detection& each : detections) {
            boxes.insert(boxes.end(), each.box.begin(), each.box.end());
            scores.push_back(each.score);
            class_ids.push_back(each.class_id);
        }
    }
    tubelet_detections view() const {
        return {sizeof(tubelet_detections), scores.size(), boxes.data(), scores.data(), class_ids.data()};
    }
    std::vector<float> boxes, scores;
    std::vector<int64_t> class_ids;
};

}  // namespace detail

class Stream {
public:
    explicit Stream(tubelet_stream* owned) : handle_(owned) {}

    void push(const tubelet_image& image) { detail::check(tubelet_stream_push(get(), &image, nullptr)); }

    void push(const tubelet_image& image, const std::vector<Detection>& detections) {
        const detail::Columns columns(detections);
        const tubelet_detections view = columns.view();
        detail::check(tubelet_stream_push(get(), &image, &view));
    }

    // With no detector, ask after each push, flush and interrupt.
    bool needs_detections() const { return tubelet_stream_needs_detections(get()) != 0; }

    void give(const std::vector<Detection>& detections) {
        const detail::Columns columns(detections);
        const tubelet_detections view = columns.view();
        detail::check(tubelet_stream_give(get(), &view));
    }

    // In place of give: this frame is no keyframe, and the next push asks again.
    void postpone() { detail::check(tubelet_stream_give(get(), nullptr)); }

    std::optional<Frame> read() {
        const tubelet_frame* next = nullptr;
        detail::check(tubelet_stream_read(get(), &next));
        if (!next) return std::nullopt;
        Frame frame{next->index, next->time, next->tag, next->keyframe != 0, next->crowded != 0, {}, {}};
        for (size_t i = 0; i < next->count; ++i) {
            const float* box = next->boxes + 4 * i;
            frame.objects.push_back({next->ids[i], Box{box[0], box[1], box[2], box[3]}, next->scores[i],
                                     next->class_ids[i], next->detected[i] != 0, next->detection_indices[i]});
        }
        frame.ended_ids.assign(next->ended_ids, next->ended_ids + next->ended_count);
        return frame;
    }

    void flush() { detail::check(tubelet_stream_flush(get())); }
    void interrupt() { detail::check(tubelet_stream_interrupt(get())); }
    void reset() { detail::check(tubelet_stream_reset(get())); }
    double graph_seconds() const { return tubelet_stream_graph_seconds(get()); }
    tubelet_stream* get() const { return handle_.get(); }

private:
    std::unique_ptr<tubelet_stream, detail::Free> handle_;
};

class Engine {
public:
    explicit Engine(const std::string& bundle, const tubelet_engine_options& options = EngineOptions()) {
        tubelet_engine* made = nullptr;
        detail::check(tubelet_engine_create(bundle.c_str(), &options, &made));
        handle_.reset(made);
    }

    Stream stream(const tubelet_stream_options& options = StreamOptions()) const {
        tubelet_stream* made = nullptr;
        detail::check(tubelet_stream_create(get(), &options, &made));
        return Stream(made);
    }

    Stream follow(const std::vector<Box>& boxes) const {
        std::vector<float> corners;
        for (const Box& box : boxes) corners.insert(corners.end(), box.begin(), box.end());
        tubelet_stream* made = nullptr;
        detail::check(tubelet_stream_follow(get(), corners.data(), boxes.size(), &made));
        return Stream(made);
    }

    // "object" for what `follow` reports, which has no class.
    std::string label(int64_t class_id) const {
        const char* name = tubelet_engine_label(get(), class_id);
        return name ? name : "object";
    }

    tubelet_engine* get() const { return handle_.get(); }

private:
    std::unique_ptr<tubelet_engine, detail::Free> handle_;
};

}  // namespace tubelet

#endif
