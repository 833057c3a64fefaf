// A stream that holds frames until later keyframes have told what happened on them.
#include <algorithm>

#include "stream.hpp"

namespace tubelet::host {
namespace {

constexpr size_t ENTRIES = 2;  // the axis of time in a trail, a window and the objects

// Its window has an entry for each frame whose pixels were read. Other frames lie between entries.
class ClipStream final : public Stream {
public:
    ClipStream(std::shared_ptr<Engine> engine, StreamOptions options)
        : Stream(std::move(engine), std::move(options), {"seed", "retrace", "associate.clip", "finish"}) {}

private:
    void clear() override {
        Stream::clear();
        held_.clear();
        trails_.clear();
        steps_.clear();
    }

    void skipped() override {
        held_.back().push_back(newest_);
        picture_.keep();
    }

    void answer(bool stepped) override {
        enter(stepped);
        if (newest_.keyframe) {
            close_gap();
        } else if (!stepped || needs_detector()) {
            picture_.keep();  // should the video end here
        }
        if (!newest_.keyframe && !wake_.release) return;
        report();
        give_out(false);
    }

    void enter(bool stepped) {
        held_.push_back({newest_});
        trails_.push_back(tensor("trail"));
        if (!stepped) return steps_.clear();
        Tensors& step = steps_.emplace_back();
        const Names& read = manifest().program("retrace").inputs;
        for (const std::string& name : manifest().program("clip.rgb").outputs) {
            if (std::count(read.begin(), read.end(), name)) step[name] = tensor(name);
        }
    }

    bool step_to_end() override {
        if (held_.empty() || newest_.keyframe) return false;
        if (held_.back().size() > 1) {
            held_.back().pop_back();
        } else if (steps_.empty()) {  // only the motion check has seen it
            held_.pop_back();
            trails_.back() = trails_.back().slice(ENTRIES, 0, trails_.back().size(ENTRIES) - 1);
        } else {
            return true;
        }
        enter(read_pixels(true));
        return true;
    }

    void drain(bool keyframe) override {
        if (held_.empty()) return;
        if (!newest_.keyframe) {
            if (keyframe) close_gap();
            report();
        }
        give_out(true);
    }

    // Trace the keyframe's detections back to the last keyframe, and associate whole tubelets.
    void close_gap() {
        newest_.keyframe = true;
        detect();
        held_.back().back() = newest_;
        run("seed");
        tensors_["backward"] = retrace();
        tensors_["window"] = Tensor::concatenate(trails_, ENTRIES);
        steps_.erase(steps_.begin(), steps_.end() - 1);
        associate("window");
        trails_ = {tensor("window")};
    }

    // Entries that the steps do not reach get zeros.
    Tensor retrace() {
        const std::string traced = "traced_";  // starts the names of the followers on their way back
        Tensors back;
        for (const std::string& name : manifest().program("retrace").inputs) {
            back[name] = tensor(name.rfind(traced, 0) == 0 ? "det_" + name.substr(traced.size()) : name);
        }
        std::vector<Tensor> pieces = {tensor("backward")};
        for (auto step = steps_.rbegin() + 1; step != steps_.rend() && pieces.size() < held_.size(); ++step) {
            update(back, *step);
            update(back, evaluate("retrace", back));
            pieces.push_back(named(back, "backward", "tensor"));
        }
        const auto earlier = static_cast<int64_t>(held_.size() - pieces.size());
        pieces.push_back(Tensor::zeros(DType::float32, {1, pieces[0].size(1), earlier, pieces[0].size(3)}));
        std::reverse(pieces.begin(), pieces.end());
        return Tensor::concatenate(pieces, ENTRIES);
    }

    void report() {
        tensors_["window"] = Tensor::concatenate(trails_, ENTRIES);
        tensors_["positions"] = positions();
        run("finish");
    }

    // The frames still held are the last of those in the latest report.
    void give_out(bool last) {
        const auto entries = static_cast<int64_t>(held_.size());
        const int64_t ready = last ? entries : tensor("ready").count();
        if (!last && ready >= entries) misfit("its window lets go of the newest entry");
        int64_t position = tensor("objects").size(ENTRIES);
        for (const std::vector<Pushed>& entry : held_) position -= static_cast<int64_t>(entry.size());
        for (auto entry = held_.begin(); entry != held_.begin() + ready; ++entry) {
            for (const Pushed& pushed : *entry) {
                finish(pushed, tensor("objects"), position++, last && pushed.index == newest_.index);
            }
            entry->clear();
        }
        const int64_t dropped = std::max<int64_t>(ready - manifest().context, 0);
        held_.erase(held_.begin(), held_.begin() + dropped);
        trails_ = {tensor("window").slice(ENTRIES, dropped)};
    }

    // Where each held frame lies in the window: the number of its entry, and its way to the next.
    Tensor positions() const {
        std::vector<float> all;
        for (size_t number = 0; number < held_.size(); ++number) {
            const std::vector<Pushed>& entry = held_[number];
            if (entry.empty()) continue;
            const double start = entry[0].time;
            const bool newest = number + 1 == held_.size();
            const double span = newest ? 1 : std::max(held_[number + 1].at(0).time - start, 1e-6);
            for (size_t i = 0; i < entry.size(); ++i) {
                const double way = i ? std::clamp((entry[i].time - start) / span, 0.01, 0.99) : 0;
                all.push_back(static_cast<float>(static_cast<double>(number) + way));
            }
        }
        return Tensor::of({1, static_cast<int64_t>(all.size())}, all);
    }

    std::vector<std::vector<Pushed>> held_;  // by entry: its frame and those after it, until they are out
    std::vector<Tensor> trails_;             // the window, in pieces
    std::vector<Tensors> steps_;             // what "retrace" reads of each step, back to the last keyframe
};

}  // namespace

std::unique_ptr<Stream> clip_stream(std::shared_ptr<Engine> engine, StreamOptions options) {
    return std::make_unique<ClipStream>(std::move(engine), std::move(options));
}

}  // namespace tubelet::host
