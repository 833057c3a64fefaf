// Checks the structs and boxes that callers give.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "error.hpp"

namespace tubelet::host {

using Box = std::array<float, 4>;  // corners, pixels
using Corners = std::array<int32_t, 4>;

constexpr size_t MOST_ITEMS = 100'000;  // a longer array is taken for a count that was never set

struct Detection {
    Box box;
    float score;
    int64_t class_id;
};
using Detections = std::vector<Detection>;

template <class Pointee>
Pointee& required(Pointee* pointer, const char* name) {
    if (!pointer) refuse(name, ": is NULL");
    return *pointer;
}

// False for NaN.
inline bool within(float value, float least, float most) { return value >= least && value <= most; }

// For a message.
template <class Number>
std::string joined(const std::array<Number, 4>& box) {
    return message(box[0], ",", box[1], ",", box[2], ",", box[3]);
}

// The caller's struct, with the defaults of the fields that its tubelet.h lacks. Options may be NULL.
tubelet_engine_options complete(const tubelet_engine_options* given);
tubelet_stream_options complete(const tubelet_stream_options* given);
tubelet_image complete(const tubelet_image* given);

// Nothing for NULL.
std::optional<Detections> check_detections(const tubelet_detections* given, size_t classes);

// Boxes to follow, as detections.
Detections check_anchors(const float* boxes, size_t count);

// They must cover some of the first frame.
void check_inside(const Detections& anchors, float width, float height);

}  // namespace tubelet::host
