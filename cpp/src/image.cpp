#include "image.hpp"

#include <algorithm>
#include <utility>

namespace tubelet::host {
namespace {

constexpr const char* FORMATS[] = {"rgb", "bgr", "grey", "nv12"};
constexpr int32_t LARGEST_SIDE = 8192, SMALLEST_REGION = 16;
constexpr size_t LARGEST_STRIDE = 1 << 20;

bool in_colour(const tubelet_image& image) {
    return image.format == TUBELET_RGB || image.format == TUBELET_BGR;
}
size_t pixel_bytes(const tubelet_image& image) { return in_colour(image) ? 3 : 1; }
size_t row_bytes(const tubelet_image& image) { return size_t(image.width) * pixel_bytes(image); }

// In each plane.
std::array<size_t, 2> row_counts(const tubelet_image& image) {
    return {size_t(image.height), image.format == TUBELET_NV12 ? size_t(image.height) / 2 : 0};
}

}  // namespace

tubelet_image check_image(const tubelet_image* given) {
    const tubelet_image image = complete(given);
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

Region crop(tubelet_image& image, const std::optional<Corners>& roi) {
    auto [x0, y0, x1, y1] = roi.value_or(Corners{0, 0, image.width, image.height});
    for (int32_t* x : {&x0, &x1}) *x = std::clamp(*x, 0, image.width);
    for (int32_t* y : {&y0, &y1}) *y = std::clamp(*y, 0, image.height);
    if (roi && std::min(x1 - x0, y1 - y0) < SMALLEST_REGION) {
        refuse("roi ", joined(*roi), ": must cover ", SMALLEST_REGION,
               " pixels each way of the frame, which is ", image.width, "x", image.height);
    }
    if (image.format == TUBELET_NV12) {  // four pixels share each U and V
        x0 -= x0 % 2, y0 -= y0 % 2, x1 += x1 % 2, y1 += y1 % 2;
        image.planes[1] += size_t(y0 / 2) * image.strides[1] + size_t(x0);
    }
    image.planes[0] += size_t(y0) * image.strides[0] + size_t(x0) * pixel_bytes(image);
    image.width = x1 - x0, image.height = y1 - y0;
    return {{float(x0), float(y0)}, {float(image.width), float(image.height)}};
}

void Picture::borrow(const tubelet_image& image) { image_ = image; }

void Picture::keep() {
    if (!image_.lasting) pack();
}

std::string Picture::format() const { return FORMATS[image_.format]; }

Tensor Picture::tensor() {
    const size_t row = row_bytes(image_);
    const auto rows = row_counts(image_);
    const bool packed =
        image_.strides[0] == row &&
        (!rows[1] || (image_.strides[1] == row && image_.planes[1] == image_.planes[0] + rows[0] * row));
    if (!packed) pack();
    Shape shape = {1, static_cast<int64_t>(rows[0] + rows[1]), image_.width};
    if (in_colour(image_)) shape.push_back(3);
    return Tensor::borrow(shape, image_.planes[0]);
}

void Picture::pack() {
    const size_t row = row_bytes(image_);
    const auto rows = row_counts(image_);
    buffer_.resize((rows[0] + rows[1]) * row);
    uint8_t* target = buffer_.data();
    for (size_t plane = 0; plane < 2; ++plane) {
        const uint8_t* source = std::exchange(image_.planes[plane], target);
        const size_t stride = std::exchange(image_.strides[plane], row);
        for (size_t y = 0; y < rows[plane]; ++y) target = std::copy_n(source + y * stride, row, target);
    }
    image_.lasting = 1;
}

}  // namespace tubelet::host
