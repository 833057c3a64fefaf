// Checks what callers give a stream, and puts it in the form that the graphs read.
#pragma once

#include <array>
#include <optional>

#include "error.hpp"
#include "manifest.hpp"

namespace tubelet::host {

using Box = std::array<float, 4>;  // corners, pixels

struct Detection {
    Box box;
    float score;
    int64_t class_id;
};
using Detections = std::vector<Detection>;

struct StreamOptions {
    bool clip, detector;
    float min_score, every, budget;
    std::vector<float> wanted;          // for each class
    std::optional<Detections> anchors;  // the boxes to follow

    Tensors tensors() const;
};

template <class Pointee>
Pointee& required(Pointee* pointer, const char* name) {
    if (!pointer) refuse(name, ": is NULL");
    return *pointer;
}

// A struct that the caller filled, once its `size` shows that its fields can be read.
template <class Struct>
const Struct& sized(const Struct* given, const char* name) {
    if (required(given, name).size != sizeof(Struct)) {
        refuse(name, ": its size field is ", given->size, ", not ", sizeof(Struct),
               "; start from its _INIT macro, in a tubelet.h no newer than the library");
    }
    return *given;
}

StreamOptions stream_options(const Manifest& manifest, const tubelet_stream_options& given);
StreamOptions follow_options(const Manifest& manifest, const float* boxes, size_t count);

Detections check_detections(const tubelet_detections* given, size_t classes);

// Boxes to follow must cover some of the first frame.
void check_inside(const Detections& anchors, float width, float height);

}  // namespace tubelet::host
