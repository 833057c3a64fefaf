#include "inputs.hpp"

#include <strings.h>

#include <algorithm>
#include <cmath>

namespace tubelet::host {
namespace {

constexpr int32_t LONGEST_GAP = 100;    // frames between keyframes; clip mode keeps all their features
constexpr size_t MOST_ITEMS = 100'000;  // a longer array is taken for a count that was never set
constexpr float NEVER = 1e30f;

bool within(float value, float least, float most) {
    return value >= least && value <= most;
}  // false for NaN

Box finite_box(const float* corners, const char* name) {
    if (!std::all_of(corners, corners + 4, [](float value) { return std::isfinite(value); })) {
        refuse(name, " need finite corners");
    }
    return {corners[0], corners[1], corners[2], corners[3]};
}

template <class... Parts>
[[noreturn]] void refuse_box(const Box& box, Parts... cause) {
    refuse("box ", box[0], ",", box[1], ",", box[2], ",", box[3], ": ", cause...);
}

std::vector<float> wanted_classes(const Names& labels, const char* const* classes, size_t count) {
    if (count > MOST_ITEMS) refuse("class_count ", count, ": too many; 0 reports every class");
    if (count) required(classes, "classes");
    std::vector<float> wanted(labels.size(), count ? 0.0f : 1.0f);
    for (size_t i = 0; i < count; ++i) {
        const char* name = &required(classes[i], "a name in classes");
        bool known = false;
        for (size_t id = 0; id < labels.size(); ++id) {
            if (strcasecmp(labels[id].c_str(), name) == 0) wanted[id] = 1, known = true;
        }
        if (known) continue;
        std::string choices;
        for (const std::string& label : labels) choices += (choices.empty() ? "" : ", ") + label;
        refuse("class '", name, "': unknown; choose from ", choices);
    }
    return wanted;
}

}  // namespace

Tensors StreamOptions::tensors() const {
    return {
        {"options", Tensor::of({1, 4}, std::vector<float>{min_score, every, budget, anchors ? 1.0f : 0.0f})},
        {"wanted", Tensor::of({1, static_cast<int64_t>(wanted.size())}, wanted)}};
}

StreamOptions stream_options(const Manifest& manifest, const tubelet_stream_options& given) {
    if (given.mode != TUBELET_LIVE && given.mode != TUBELET_CLIP) {
        refuse("mode ", given.mode, ": unknown; choose TUBELET_LIVE or TUBELET_CLIP");
    }
    if (given.every < 0 || given.every > LONGEST_GAP) {
        refuse("every ", given.every, ": choose from 1 to ", LONGEST_GAP, ", or 0 to decide as it goes");
    }
    if (!within(given.budget, 0.02f, 1)) {
        refuse("budget ", given.budget, ": choose a share of the frames from 0.02 to 1");
    }
    const float min_score = given.min_score == TUBELET_DEFAULT_SCORE ? manifest.min_score : given.min_score;
    if (!within(min_score, 0, 1)) refuse("min_score ", min_score, ": choose a number from 0 to 1");
    return {given.mode == TUBELET_CLIP,
            given.detector != 0,
            min_score,
            static_cast<float>(given.every),
            given.budget,
            wanted_classes(manifest.labels, given.classes, given.class_count),
            std::nullopt};
}

StreamOptions follow_options(const Manifest& manifest, const float* boxes, size_t count) {
    const auto capacity = static_cast<size_t>(named(manifest.axes, "rows", "axis").most);
    if (!count || count > capacity)
        refuse("boxes: there are ", count, "; a stream follows from 1 to ", capacity);
    required(boxes, "boxes");
    StreamOptions options = stream_options(manifest, TUBELET_STREAM_OPTIONS_INIT);
    options.detector = false;
    options.min_score = 0.5f;
    options.every = NEVER;
    options.anchors.emplace();
    for (size_t i = 0; i < count; ++i) {
        const Box box = finite_box(boxes + 4 * i, "boxes");
        if (box[2] <= box[0] || box[3] <= box[1]) {
            refuse_box(box, "has no area; give the top left corner, then the bottom right");
        }
        options.anchors->push_back({box, 1, 0});
    }
    return options;
}

Detections check_detections(const tubelet_detections* given, size_t classes) {
    const size_t count = sized(given, "detections").count;
    if (count > MOST_ITEMS) refuse("detections: there are ", count, "; give at most ", MOST_ITEMS);
    if (count && !(given->boxes && given->scores && given->class_ids)) {
        refuse("detections: boxes, scores or class_ids is NULL");
    }
    Detections checked;
    for (size_t i = 0; i < count; ++i) {
        if (!within(given->scores[i], 0, 1)) refuse("detections need scores from 0 to 1");
        if (static_cast<uint64_t>(given->class_ids[i]) >= classes) {
            refuse("detections need class_ids from 0 to ", classes - 1, ", as in tubelet_engine_label");
        }
        checked.push_back(
            {finite_box(given->boxes + 4 * i, "detections"), given->scores[i], given->class_ids[i]});
    }
    return checked;
}

void check_inside(const Detections& anchors, float width, float height) {
    for (const Detection& anchor : anchors) {
        const auto [x0, y0, x1, y1] = anchor.box;
        if (x1 <= 0 || y1 <= 0 || x0 >= width || y0 >= height) {
            refuse_box(anchor.box, "lies outside the frame, which is ", width, "x", height);
        }
        if (std::max(x1, y1) <= 1) {
            refuse_box(anchor.box, "is under a pixel in size; give pixels, not fractions of the frame");
        }
    }
}

}  // namespace tubelet::host
