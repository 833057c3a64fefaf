#include "image.hpp"

#include <algorithm>

#include "inputs.hpp"

namespace tubelet::host {
namespace {

constexpr const char* FORMATS[] = {"rgb", "bgr", "grey", "nv12"};
constexpr int32_t LARGEST_SIDE = 8192;
constexpr size_t LARGEST_STRIDE = 1 << 20;

bool in_colour(const tubelet_image& image) {
    return image.format == TUBELET_RGB || image.format == TUBELET_BGR;
}
size_t row_bytes(const tubelet_image& image) { return size_t(image.width) * (in_colour(image) ? 3 : 1); }

// In each plane.
std::array<size_t, 2> row_counts(const tubelet_image& image) {
    return {size_t(image.height), image.format == TUBELET_NV12 ? size_t(image.height) / 2 : 0};
}

}  // namespace

const tubelet_image& check_image(const tubelet_image* given) {
    const tubelet_image& image = sized(given, "image");
    if (image.format < TUBELET_RGB || image.format > TUBELET_NV12) {
        refuse("format ", image.format,
               ": unknown; choose TUBELET_RGB, TUBELET_BGR, TUBELET_GREY or TUBELET_NV12");
    }
    if (std::min(image.width, image.height) < 1 || std::max(image.width, image.height) > LARGEST_SIDE) {
        refuse("the frame is ", image.width, "x", image.height, "; each side must be from 1 to ",
               LARGEST_SIDE, " pixels");
    }
    if (image.format == TUBELET_NV12 && (image.width % 2 || image.height % 2)) {
        refuse("the frame is ", image.width, "x", image.height, "; format nv12 needs even sides");
    }
    for (size_t plane = 0; plane < 2 && row_counts(image)[plane]; ++plane) {
        if (!image.planes[plane]) refuse("planes[", plane, "]: is NULL; did reading the frame fail?");
        if (image.strides[plane] < row_bytes(image) || image.strides[plane] > LARGEST_STRIDE) {
            refuse("strides[", plane, "] is ", image.strides[plane], "; it must be from ", row_bytes(image),
                   ", the bytes in a row, to ", LARGEST_STRIDE);
        }
    }
    return image;
}

const char* format_name(const tubelet_image& image) { return FORMATS[image.format]; }

Tensor image_tensor(const tubelet_image& image, bool outlives_call, std::vector<uint8_t>& buffer) {
    const size_t row = row_bytes(image);
    const auto rows = row_counts(image);
    Shape shape = {1, static_cast<int64_t>(rows[0] + rows[1]), image.width};
    if (in_colour(image)) shape.push_back(3);
    const bool packed =
        image.strides[0] == row &&
        (!rows[1] || (image.strides[1] == row && image.planes[1] == image.planes[0] + rows[0] * row));
    if (packed && !outlives_call) return Tensor::borrow(shape, image.planes[0]);
    buffer.resize((rows[0] + rows[1]) * row);
    uint8_t* target = buffer.data();
    for (size_t plane = 0; plane < 2; ++plane) {
        for (size_t y = 0; y < rows[plane]; ++y) {
            target = std::copy_n(image.planes[plane] + y * image.strides[plane], row, target);
        }
    }
    return Tensor::borrow(shape, buffer.data());
}

}  // namespace tubelet::host
