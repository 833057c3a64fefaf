// Gets a keyframe's detections into the bundle's tensors, from wherever they come.
#pragma once

#include "options.hpp"

namespace tubelet::host {

class DetectionSource {
public:
    // Both must outlive it.
    DetectionSource(const Manifest& manifest, const StreamOptions& options);

    // Those that a stream starts with.
    Tensors tensors() const;

    // Each writes the inputs of a program that selects detections, and returns its name.
    std::string detect(Tensors& tensors, const Region& region, Picture& picture) const;
    // order: is set to each detection's place in `given`, by its place in the tensors.
    std::string accept(Tensors& tensors, const Region& region, const Detections& given,
                       std::vector<int64_t>& order) const;

private:
    const Manifest& manifest_;
    const StreamOptions& options_;
    const Tensor columns_, given_columns_;
};

}  // namespace tubelet::host
