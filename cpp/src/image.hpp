// From the caller's planes and strides to the one packed array that the graphs read.
#pragma once

#include "inputs.hpp"
#include "tensor.hpp"

namespace tubelet::host {

// The part of a frame that is tracked. The graphs' coordinates run from 0 to 1 across it.
struct Region {
    std::array<float, 2> origin, size;

    // Of the coordinate at `place` in a list of points or corners.
    float to_pixels(float share, size_t place) const { return share * size[place % 2] + origin[place % 2]; }
    float to_share(float pixels, size_t place) const {
        return (pixels - origin[place % 2]) / size[place % 2];
    }
};

tubelet_image check_image(const tubelet_image* given);

// Narrows `image` to the region, with no copy.
Region crop(tubelet_image& image, const std::optional<Corners>& roi);

// The pixels of the frame pushed last. They stay where the caller has them for as long as that will do.
class Picture {
public:
    void borrow(const tubelet_image& image);
    void keep();  // for use after the push

    std::string format() const;  // as in the names of programs
    Tensor tensor();

private:
    void pack();

    tubelet_image image_{};
    std::vector<uint8_t> buffer_;
};

}  // namespace tubelet::host
