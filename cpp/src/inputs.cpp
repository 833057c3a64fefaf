#include "inputs.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tubelet::host {
namespace {

constexpr float ROUNDING = 0.01f;  // by which a score may lie outside 0 to 1

// least: the struct's size in the first tubelet.h.
template <class Struct>
Struct filled(const Struct* given, const char* name, Struct defaults, size_t least = sizeof(Struct)) {
    size_t size;
    std::memcpy(&size, &required(given, name), sizeof size);
    if (size < least || size > sizeof(Struct) || size % alignof(Struct)) {
        refuse(name, ": its size field is ", size, ", not ", sizeof(Struct),
               "; start from its _INIT macro, in a tubelet.h no newer than the library");
    }
    std::memcpy(&defaults, given, size);
    return defaults;
}

Box finite_box(const float* corners, const char* name) {
    if (!std::all_of(corners, corners + 4, [](float value) { return std::isfinite(value); })) {
        refuse(name, " need finite corners");
    }
    return {corners[0], corners[1], corners[2], corners[3]};
}

bool has_area(const Box& box) { return box[2] > box[0] && box[3] > box[1]; }

// Whether boxes that should be in pixels seem to be in fractions of the frame.
bool in_fractions(const Detections& found) {
    bool area = false, fraction = false;
    for (const Detection& each : found) {
        area |= has_area(each.box);
        for (const float corner : each.box) {
            if (std::abs(corner) > 2) return false;
            fraction |= corner != std::floor(corner);
        }
    }
    return area && fraction;
}

}  // namespace

// An older program leaves the padding at the end of its struct unset, so no new field may lie there.
static_assert(offsetof(tubelet_stream_options, ignore) % alignof(tubelet_stream_options) == 0);
static_assert(offsetof(tubelet_image, lasting) % alignof(tubelet_image) == 0);

tubelet_engine_options complete(const tubelet_engine_options* given) {
    const tubelet_engine_options defaults = TUBELET_ENGINE_OPTIONS_INIT;
    return given ? filled(given, "options", defaults) : defaults;
}

tubelet_stream_options complete(const tubelet_stream_options* given) {
    const tubelet_stream_options defaults = TUBELET_STREAM_OPTIONS_INIT;
    return given ? filled(given, "options", defaults, offsetof(tubelet_stream_options, ignore)) : defaults;
}

tubelet_image complete(const tubelet_image* given) {
    return filled(given, "image", TUBELET_IMAGE_INIT, offsetof(tubelet_image, lasting));
}

std::optional<Detections> check_detections(const tubelet_detections* given, size_t classes) {
    if (!given) return std::nullopt;
    const tubelet_detections found = filled(given, "detections", TUBELET_DETECTIONS_INIT);
    if (found.count > MOST_ITEMS) {
        refuse("detections: there are ", found.count, "; give at most ", MOST_ITEMS);
    }
    if (found.count && !(found.boxes && found.scores && found.class_ids)) {
        refuse("detections: boxes, scores or class_ids is NULL");
    }
    Detections checked;
    for (size_t i = 0; i < found.count; ++i) {
        if (!within(found.scores[i], -ROUNDING, 1 + ROUNDING)) {
            refuse("detections need scores from 0 to 1; divide per cent by 100");
        }
        if (static_cast<uint64_t>(found.class_ids[i]) >= classes) {
            refuse("detections need class_ids from 0 to ", classes - 1, ", as in tubelet_engine_label");
        }
        checked.push_back({finite_box(found.boxes + 4 * i, "detections"),
                           std::clamp(found.scores[i], 0.0f, 1.0f), found.class_ids[i]});
    }
    if (in_fractions(checked)) {
        refuse("detections: every box is within the first pixel; give pixels, not fractions");
    }
    return checked;
}

Detections check_anchors(const float* boxes, size_t count) {
    required(boxes, "boxes");
    Detections anchors;
    for (size_t i = 0; i < count; ++i) {
        const Box box = finite_box(boxes + 4 * i, "boxes");
        if (!has_area(box)) {
            refuse("box ", joined(box), ": has no area; give the top left corner, then the bottom right");
        }
        anchors.push_back({box, 1, 0});
    }
    return anchors;
}

void check_inside(const Detections& anchors, float width, float height) {
    for (const Detection& anchor : anchors) {
        const auto [x0, y0, x1, y1] = anchor.box;
        const std::string name = "box " + joined(anchor.box);
        if (x1 <= 0 || y1 <= 0 || x0 >= width || y0 >= height) {
            refuse(name, ": lies outside the frame, which is ", width, "x", height);
        }
        if (std::max(x1, y1) <= 1) {
            refuse(name, ": is under a pixel in size; give pixels, not fractions of the frame");
        }
    }
}

}  // namespace tubelet::host
