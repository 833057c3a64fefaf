// A stream that answers each frame at once, from the past alone.
#include "stream.hpp"

namespace tubelet::host {
namespace {

class LiveStream final : public Stream {
public:
    LiveStream(std::shared_ptr<Engine> engine, StreamOptions options)
        : Stream(std::move(engine), std::move(options), {"associate.live"}) {}

private:
    void skipped() override {
        const Tensors moved =
            evaluate("extrapolate", {{"objects", tensor("objects")}, {"elapsed", elapsed()}});
        finish(newest_, named(moved, "objects", "tensor"), 0);
    }

    void answer(bool /*stepped*/) override {
        if (newest_.keyframe) {
            detect();
            associate("objects");
        }
        finish(newest_, tensor("objects"), 0);
    }
};

}  // namespace

std::unique_ptr<Stream> live_stream(std::shared_ptr<Engine> engine, StreamOptions options) {
    return std::make_unique<LiveStream>(std::move(engine), std::move(options));
}

}  // namespace tubelet::host
