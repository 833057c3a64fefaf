#include "modes.hpp"

#include <algorithm>
#include <utility>

namespace tubelet::host {
namespace {

constexpr size_t FRAMES = 2;  // the axis of time in a trail, a window and the objects

class LiveStream final : public Stream {
public:
    LiveStream(std::shared_ptr<Engine> engine, StreamOptions options)
        : Stream(std::move(engine), std::move(options), {"associate.live"}) {}

private:
    void carried() override {
        if (!newest_.keyframe) finish(newest_, 0);
    }

    void associate() override {
        run("associate.live", tensors_);
        compact("objects");
        finish(newest_, 0);
    }
};

class ClipStream final : public Stream {
public:
    ClipStream(std::shared_ptr<Engine> engine, StreamOptions options)
        : Stream(std::move(engine), std::move(options), {"seed", "retrace", "associate.clip", "finish"}) {}

private:
    void restart() override {
        held_.clear();
        trails_.clear();
        features_.clear();
        Stream::restart();
    }

    void carried() override {
        held_.push_back(newest_);
        trails_.push_back(tensor("trail"));
        features_.push_back(tensor("features"));
    }

    void associate() override {
        run("seed", tensors_);
        tensors_["backward"] = retrace();
        tensors_["window"] = Tensor::concatenate(trails_, FRAMES);
        features_.erase(features_.begin(), features_.end() - 1);
        run("associate.clip", tensors_);
        compact("window");
        run("finish", tensors_);
        const int64_t ready = tensor("ready").count();
        if (ready >= held()) misfit("its window lets go of the last keyframe");
        for (int64_t position = 0; position < ready; ++position) finish_oldest(position, false);
        trails_ = {tensor("window").slice(FRAMES, ready)};
    }

    bool ends_in_gap() override { return !held_.empty() && !std::exchange(held_.back().keyframe, true); }

    void drain() override {
        while (!held_.empty()) finish_oldest(tensor("objects").size(FRAMES) - held(), held() == 1);
    }

    // Trace the keyframe's detections back to the last keyframe. Frames before that one get zeros.
    Tensor retrace() {
        const std::string traced = "traced";
        Tensors back;
        for (const std::string& name : named(manifest().programs, "retrace", "program").inputs) {
            back[name] = tensor(name.rfind(traced, 0) == 0 ? "found" + name.substr(traced.size()) : name);
        }
        std::vector<Tensor> pieces = {tensor("backward")};
        for (auto features = features_.rbegin() + 1; features != features_.rend(); ++features) {
            back["features"] = *features;
            run("retrace", back);
            pieces.push_back(named(back, "backward", "tensor"));
        }
        const int64_t earlier = held() - static_cast<int64_t>(pieces.size());
        pieces.push_back(Tensor::zeros(DType::float32, {1, pieces[0].size(1), earlier, pieces[0].size(3)}));
        std::reverse(pieces.begin(), pieces.end());
        return Tensor::concatenate(pieces, FRAMES);
    }

    void finish_oldest(int64_t position, bool last) {
        finish(held_.front(), position, last);
        held_.pop_front();
    }

    int64_t held() const { return static_cast<int64_t>(held_.size()); }

    std::deque<Pushed> held_;
    std::vector<Tensor> trails_;    // the window, in pieces
    std::vector<Tensor> features_;  // from the last keyframe on
};

}  // namespace

std::unique_ptr<Stream> make_stream(std::shared_ptr<Engine> engine, StreamOptions options) {
    if (options.clip) return std::make_unique<ClipStream>(std::move(engine), std::move(options));
    return std::make_unique<LiveStream>(std::move(engine), std::move(options));
}

}  // namespace tubelet::host
