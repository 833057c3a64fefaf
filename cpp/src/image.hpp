// From the caller's planes and strides to the one packed array that the graphs read.
#pragma once

#include "tensor.hpp"
#include "tubelet.h"

namespace tubelet::host {

const tubelet_image& check_image(const tubelet_image* given);

const char* format_name(const tubelet_image& image);  // as in the names of programs

// A view of the caller's pixels if they are packed and need not outlive the call, and else of a copy in
// `buffer`.
Tensor image_tensor(const tubelet_image& image, bool outlives_call, std::vector<uint8_t>& buffer);

}  // namespace tubelet::host
