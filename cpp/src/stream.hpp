// One video's state, and the loop that moves its tensors between the bundle's programs.
// It mirrors tubelet/engine/stream.py; tests/cpp holds the two to the same results.
#pragma once

#include <deque>
#include <set>

#include "detection_source.hpp"
#include "engine.hpp"

namespace tubelet::host {

struct Pushed {
    int64_t index;
    double time;
    uint64_t tag;
    Region region;
    bool keyframe;
    std::vector<int64_t> order;  // of the detections in the tensors: their places in the caller's
};

struct Finished {
    int64_t index = 0;
    double time = 0;  // from the first frame
    uint64_t tag = 0;
    bool keyframe = false, crowded = false;
    std::vector<float> boxes{}, scores{};
    std::vector<int64_t> ids{}, class_ids{}, detection_indices{}, ended_ids{};
    std::vector<uint8_t> detected{};
};

// The scheduler's word on the frames to come. Zeros, where a bundle gives none, ask for every frame.
struct Wake {
    float frames, seconds;  // it next wants pixels after so many of either, whichever pass first
    bool idle;              // the motion check may do in place of a tracking step
    bool release;           // clip mode should give out frames now, with no keyframe
};

class Stream {
public:
    // programs: those that the mode runs on a keyframe.
    Stream(std::shared_ptr<Engine> engine, StreamOptions options, const Names& programs);
    Stream(const Stream&) = delete;
    virtual ~Stream() = default;

    void push(const tubelet_image* image, const tubelet_detections* detections);
    void give(const tubelet_detections* detections);
    void flush() { end(Ending::flush); }
    void interrupt() { end(Ending::interrupt); }
    void reset();
    std::optional<Finished> read();

    bool waiting() const { return phase_ == Phase::waiting; }
    Duration spent() const { return spent_; }

protected:
    // What follows the newest frame, if its pixels are not read.
    virtual void skipped() = 0;

    // What follows once the tracks have been carried to it.
    virtual void answer(bool stepped) = 0;

    // At the end of a video: carry the tracks to the newest frame. Returns whether it should be a keyframe.
    virtual bool step_to_end() { return false; }

    // Then finish the frames still held. keyframe: the newest is to become one first.
    virtual void drain(bool /*keyframe*/) {}

    virtual void clear();  // forget the tracks

    Tensors evaluate(const std::string& program, const Tensors& inputs) {
        return engine_->run(program, inputs, spent_);
    }
    void run(const std::string& program) { update(tensors_, evaluate(program, tensors_)); }
    const Tensor& tensor(const std::string& name) const { return named(tensors_, name, "tensor"); }
    const Manifest& manifest() const { return engine_->manifest(); }

    // The seconds since pixels were last read, as the graphs take them.
    Tensor elapsed() const;

    // Run the motion check, and a tracking step if that is needed or `step` says so. Returns whether it was.
    bool read_pixels(bool step);

    // Select the newest frame's detections.
    void detect();
    bool needs_detector() const { return options_.detector && !given_; }

    // Run the mode's association, then drop the rows that are not in use: from the state, and from `also`.
    void associate(const std::string& also);

    // Queue the frame at `position` in `objects`.
    void finish(const Pushed& pushed, const Tensor& objects, int64_t position, bool last = false);

    const std::shared_ptr<Engine> engine_;  // first, so that it outlives the tensors that it allocates
    Tensors tensors_;
    Wake wake_{};
    Pushed newest_{};
    Picture picture_;

private:
    // A call that throws while `running` leaves the tensors half updated, and the phase as it is.
    enum class Phase { idle, running, waiting };
    enum class Ending { none, flush, interrupt };
    struct Moment {
        int64_t index;
        double time;
    };

    void expect(Phase phase) const;
    Moment seen() const { return seen_.value_or(Moment{newest_.index - 1, newest_.time}); }
    bool must_ask() const { return offered_ && !given_ && !options_.detector; }
    int64_t longest_wait() const;
    void settle(bool stepped);
    void end(Ending ending);
    void conclude(bool keyframe);
    void restart();

    const StreamOptions options_;
    const DetectionSource source_;
    const std::string mode_;
    Phase phase_ = Phase::idle;
    Ending ending_ = Ending::none;
    int64_t count_ = 0, last_keyframe_ = 0;
    double start_ = 0;
    std::optional<Moment> seen_;       // the last frame whose pixels were read
    std::optional<Detections> given_;  // for the newest frame
    bool offered_ = true;              // false once the caller has said that it has none
    bool postponed_ = false;           // a keyframe is due, and waits for a frame that has detections
    bool crowded_ = false;
    std::set<int64_t> shown_, alive_;
    std::deque<Finished> finished_;
    Duration spent_{};
};

std::unique_ptr<Stream> live_stream(std::shared_ptr<Engine> engine, StreamOptions options);
std::unique_ptr<Stream> clip_stream(std::shared_ptr<Engine> engine, StreamOptions options);

}  // namespace tubelet::host
