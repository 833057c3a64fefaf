// Checks a stream's options, and puts them in the form that the graphs read.
#pragma once

#include "image.hpp"
#include "manifest.hpp"

namespace tubelet::host {

constexpr int64_t LONGEST_GAP = 100;  // frames between keyframes while anything moves

using Polygon = std::vector<float>;  // x and y of each corner, pixels

struct StreamOptions {
    bool clip, detector;
    std::map<std::string, float> numbers;  // the options that were given, by their names in the manifest
    std::vector<float> wanted;             // for each class
    std::optional<Corners> roi;
    std::vector<Polygon> ignore;        // at least one, and all of one length
    std::optional<Detections> anchors;  // the boxes to follow

    // The tensor "options", for detections that come under `policy`.
    Tensor columns(const Manifest& manifest, const Policy& policy) const;

    Tensors class_tensors(const Manifest& manifest) const;
    Tensor ignored(const Region& region) const;
};

StreamOptions stream_options(const Manifest& manifest, const tubelet_stream_options& given);
StreamOptions follow_options(const Manifest& manifest, const float* boxes, size_t count);

}  // namespace tubelet::host
