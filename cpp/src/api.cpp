// The C boundary: handles, and exceptions turned into statuses.
#include <cstdio>

#include "stream.hpp"

using namespace tubelet::host;

struct tubelet_engine {
    std::shared_ptr<Engine> shared;
};

struct tubelet_stream {
    std::unique_ptr<Stream> loop;
    std::optional<Finished> last_read;  // owns the arrays of `frame`
    tubelet_frame frame;
};

namespace {

thread_local char last_error[4096];  // fixed, so that it can report a lack of memory

tubelet_status report(tubelet_status status, const char* text) noexcept {
    std::snprintf(last_error, sizeof last_error, "%s", text);
    return status;
}

template <class Call>
tubelet_status guarded(Call call) noexcept {
    try {
        call();
        return TUBELET_OK;
    } catch (const Error& error) {
        return report(error.status, error.what());
    } catch (const std::bad_alloc&) {
        return report(TUBELET_ERROR_MEMORY, "out of memory");
    } catch (const std::exception& error) {
        return report(TUBELET_ERROR_RUNTIME, error.what());
    } catch (...) {
        return report(TUBELET_ERROR_RUNTIME, "an unknown failure inside ONNX Runtime");
    }
}

template <class Call>
tubelet_status advance(tubelet_stream* stream, Call call) noexcept {
    const tubelet_status status = guarded([&] { call(*required(stream, "stream").loop); });
    return status == TUBELET_OK && stream->loop->waiting() ? TUBELET_NEEDS_DETECTIONS : status;
}

template <class Options>
tubelet_status create(const tubelet_engine* engine, tubelet_stream** stream, Options options) noexcept {
    return guarded([&] {
        required(stream, "stream") = nullptr;
        const std::shared_ptr<Engine>& shared = required(engine, "engine").shared;
        const StreamOptions chosen = options(shared->manifest());
        *stream = new tubelet_stream{(chosen.clip ? clip_stream : live_stream)(shared, chosen), {}, {}};
    });
}

tubelet_frame view(const Finished& frame) {
    return {sizeof(tubelet_frame),
            frame.index,
            frame.time,
            frame.tag,
            frame.keyframe,
            frame.crowded,
            frame.ids.size(),
            frame.boxes.data(),
            frame.ids.data(),
            frame.class_ids.data(),
            frame.scores.data(),
            frame.ended_ids.size(),
            frame.ended_ids.data(),
            frame.detected.data(),
            frame.detection_indices.data()};
}

}  // namespace

const char* tubelet_version(void) { return TUBELET_VERSION; }

const char* tubelet_last_error(void) { return last_error; }

tubelet_status tubelet_engine_create(const char* bundle, const tubelet_engine_options* options,
                                     tubelet_engine** engine) {
    return guarded([&] {
        required(engine, "engine") = nullptr;
        required(bundle, "bundle");
        *engine = new tubelet_engine{std::make_shared<Engine>(bundle, complete(options))};
    });
}

void tubelet_engine_free(tubelet_engine* engine) { delete engine; }

const char* tubelet_engine_label(const tubelet_engine* engine, int64_t class_id) {
    if (!engine) return nullptr;
    const Names& labels = engine->shared->manifest().labels;
    const auto index = static_cast<size_t>(class_id);
    return index < labels.size() ? labels[index].c_str() : nullptr;
}

tubelet_status tubelet_stream_create(const tubelet_engine* engine, const tubelet_stream_options* options,
                                     tubelet_stream** stream) {
    return create(engine, stream,
                  [&](const Manifest& manifest) { return stream_options(manifest, complete(options)); });
}

tubelet_status tubelet_stream_follow(const tubelet_engine* engine, const float* boxes, size_t count,
                                     tubelet_stream** stream) {
    return create(engine, stream,
                  [&](const Manifest& manifest) { return follow_options(manifest, boxes, count); });
}

void tubelet_stream_free(tubelet_stream* stream) { delete stream; }

tubelet_status tubelet_stream_push(tubelet_stream* stream, const tubelet_image* image,
                                   const tubelet_detections* detections) {
    return advance(stream, [&](Stream& loop) { loop.push(image, detections); });
}

tubelet_status tubelet_stream_give(tubelet_stream* stream, const tubelet_detections* detections) {
    return advance(stream, [&](Stream& loop) { loop.give(detections); });
}

int32_t tubelet_stream_needs_detections(const tubelet_stream* stream) {
    return stream && stream->loop->waiting();
}

tubelet_status tubelet_stream_read(tubelet_stream* stream, const tubelet_frame** frame) {
    return guarded([&] {
        required(frame, "frame") = nullptr;
        required(stream, "stream");
        if (!(stream->last_read = stream->loop->read())) return;
        stream->frame = view(*stream->last_read);
        *frame = &stream->frame;
    });
}

tubelet_status tubelet_stream_flush(tubelet_stream* stream) {
    return advance(stream, [](Stream& loop) { loop.flush(); });
}

tubelet_status tubelet_stream_interrupt(tubelet_stream* stream) {
    return advance(stream, [](Stream& loop) { loop.interrupt(); });
}

tubelet_status tubelet_stream_reset(tubelet_stream* stream) {
    return advance(stream, [](Stream& loop) { loop.reset(); });
}

double tubelet_stream_graph_seconds(const tubelet_stream* stream) {
    return stream ? std::chrono::duration<double>(stream->loop->spent()).count() : 0;
}
