// One video's state, and the loop that moves its tensors between the bundle's programs.
// It mirrors tubelet/engine/stream.py; tests/cpp holds the two to the same results.
#pragma once

#include <deque>
#include <set>

#include "engine.hpp"
#include "inputs.hpp"

namespace tubelet::host {

struct Pushed {
    int64_t index;
    double time;  // from the first frame
    uint64_t tag;
    Box scale;  // from a box between 0 and 1 to pixels
    bool keyframe;
};

struct Finished {
    Pushed pushed;
    bool crowded;
    std::vector<float> boxes, scores;
    std::vector<int64_t> ids, class_ids, ended_ids;
};

class Stream {
public:
    // programs: those that the mode runs on a keyframe.
    Stream(std::shared_ptr<Engine> engine, StreamOptions options, const Names& programs);
    virtual ~Stream() = default;

    void push(const tubelet_image* image, const tubelet_detections* detections);
    void give(const tubelet_detections* detections);
    void flush();
    void reset();
    std::optional<Finished> read();

    bool waiting() const { return phase_ == Phase::waiting; }
    Duration spent() const { return spent_; }

protected:
    virtual void carried() = 0;    // the tracks have been carried to the newest frame
    virtual void associate() = 0;  // the newest frame is a keyframe, and its detections are selected
    virtual bool ends_in_gap() {
        return false;
    }                        // at a flush: makes the newest frame a keyframe, if it must be
    virtual void drain() {}  // at a flush: finishes the frames still held
    virtual void restart();

    void run(const std::string& program, Tensors& tensors) { engine_->run(program, tensors, spent_); }
    const Tensor& tensor(const std::string& name) const { return named(tensors_, name, "tensor"); }
    const Manifest& manifest() const { return engine_->manifest(); }

    // After association, drop the rows that are not in use: from the state, and from the tensor `also`.
    void compact(const std::string& also);

    // Queue the frame at `position` in the tensor "objects".
    void finish(const Pushed& pushed, int64_t position, bool last = false);

    const std::shared_ptr<Engine> engine_;  // first, so that it outlives the tensors that it allocates
    Tensors tensors_;
    Pushed newest_{};

private:
    // A call that throws while `running` leaves the tensors half updated, and the phase as it is.
    enum class Phase { idle, running, waiting };

    void expect(Phase phase) const;
    void proceed();
    void detect();
    void cut(const std::string& name, int64_t rows);

    const StreamOptions options_;
    const std::string mode_;
    Phase phase_ = Phase::idle;
    bool flushing_ = false, crowded_ = false;
    int64_t count_ = 0;
    double start_ = 0, time_ = 0;
    std::string format_;  // of the newest frame, as are the next two
    std::optional<Detections> given_;
    std::vector<uint8_t> pixels_;
    std::set<int64_t> shown_, alive_;
    std::deque<Finished> finished_;
    Duration spent_{};
};

}  // namespace tubelet::host
