#include "tensor.hpp"

#include <onnxruntime_cxx_api.h>

#include <algorithm>

#include "error.hpp"

namespace tubelet::host {
namespace {

constexpr size_t MOST_ELEMENTS = size_t{1} << 28;
constexpr int64_t ROW_STEP = 4;

size_t width(DType dtype) { return dtype == DType::uint8 ? 1 : dtype == DType::int64 ? 8 : 4; }

ONNXTensorElementDataType onnx_type(DType dtype) {
    if (dtype == DType::uint8) return ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8;
    return dtype == DType::int64 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

// Of the sizes of the axes from `begin` up to `end`.
size_t product(const Shape& shape, size_t begin = 0, size_t end = SIZE_MAX) {
    size_t total = 1;
    for (size_t axis = begin; axis < std::min(end, shape.size()); ++axis) {
        const auto size = static_cast<size_t>(shape[axis]);
        if (size > MOST_ELEMENTS || (total *= size) > MOST_ELEMENTS) misfit("a tensor is too large");
    }
    return total;
}

}  // namespace

Tensor::Tensor(OrtValue* owned) : value_(owned, Ort::GetApi().ReleaseValue) {}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
    const size_t length = product(shape) * width(dtype);
    const Ort::AllocatorWithDefaultOptions allocator;
    Tensor tensor(
        Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), onnx_type(dtype)).release());
    std::fill_n(tensor.bytes(), length, uint8_t{0});
    return tensor;
}

template <class Element>
Tensor Tensor::padded(DType dtype, const Shape& shape, const std::vector<Element>& values) {
    Tensor tensor = zeros(dtype, shape);
    std::copy_n(values.begin(), std::min(values.size(), product(shape)),
                reinterpret_cast<Element*>(tensor.bytes()));
    return tensor;
}

Tensor Tensor::of(const Shape& shape, const std::vector<float>& values) {
    return padded(DType::float32, shape, values);
}

Tensor Tensor::of(const Shape& shape, const std::vector<int64_t>& values) {
    return padded(DType::int64, shape, values);
}

Tensor Tensor::borrow(const Shape& shape, const uint8_t* bytes) {
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    auto* data = const_cast<uint8_t*>(bytes);  // a graph never writes to its inputs
    return Tensor(
        Ort::Value::CreateTensor(memory, data, product(shape), shape.data(), shape.size()).release());
}

Tensor Tensor::concatenate(const std::vector<Tensor>& pieces, size_t axis) {
    const DType dtype = pieces.at(0).dtype();
    int64_t length = 0;
    for (const Tensor& piece : pieces) length += piece.size(axis);
    Shape whole = pieces[0].shape();
    whole[axis] = length;
    Tensor joined = zeros(dtype, whole);
    const size_t outer = product(whole, 0, axis), row = product(whole, axis) * width(dtype);
    uint8_t* target = joined.bytes();
    for (const Tensor& piece : pieces) {
        Shape shape = piece.shape();
        const size_t part = product(shape, axis) * width(dtype);
        shape[axis] = length;
        if (shape != whole || piece.dtype() != dtype) misfit("the pieces of a window differ in shape");
        if (!part || !outer) continue;
        const uint8_t* source = piece.bytes();
        for (size_t i = 0; i < outer; ++i) std::copy_n(source + i * part, part, target + i * row);
        target += part;
    }
    return joined;
}

Shape Tensor::shape() const { return Ort::ConstValue(get()).GetTensorTypeAndShapeInfo().GetShape(); }

int64_t Tensor::size(size_t axis) const {
    const Shape sizes = shape();
    if (axis >= sizes.size()) misfit("a tensor has too few axes");
    return sizes[axis];
}

Tensor Tensor::slice(size_t axis, int64_t begin, int64_t end) const {
    const int64_t length = size(axis);
    end = std::clamp<int64_t>(end, 0, length);
    begin = std::clamp<int64_t>(begin, 0, end);
    if (end - begin == length) return *this;
    Shape sizes = shape();
    sizes[axis] = end - begin;
    Tensor part = zeros(dtype(), sizes);
    const size_t outer = product(sizes, 0, axis), step = product(sizes, axis + 1) * width(dtype());
    const size_t skipped = step * size_t(begin), kept = step * size_t(end - begin),
                 row = step * size_t(length);
    const uint8_t* source = bytes();
    uint8_t* target = part.bytes();
    for (size_t i = 0; i < outer; ++i) std::copy_n(source + i * row + skipped, kept, target + i * kept);
    return part;
}

template <class Element>
std::vector<Element> Tensor::elements(DType expected) const {
    if (dtype() != expected) misfit("a result has the wrong type");
    const auto* first = reinterpret_cast<const Element*>(bytes());
    return {first, first + product(shape())};
}

std::vector<float> Tensor::floats() const { return elements<float>(DType::float32); }
std::vector<int64_t> Tensor::integers() const { return elements<int64_t>(DType::int64); }

int64_t Tensor::count() const {
    const std::vector<int64_t> values = integers();
    if (values.size() != 1 || values[0] < 0 || values[0] > INT32_MAX) misfit("a result is not a count");
    return values[0];
}

DType Tensor::dtype() const {
    const auto type = Ort::ConstValue(get()).GetTensorTypeAndShapeInfo().GetElementType();
    for (const DType dtype : {DType::float32, DType::int64, DType::uint8}) {
        if (type == onnx_type(dtype)) return dtype;
    }
    misfit("a tensor has an unknown type");
}

uint8_t* Tensor::bytes() const { return Ort::UnownedValue(value_.get()).GetTensorMutableData<uint8_t>(); }

int64_t padded_rows(int64_t count) {
    return (std::max<int64_t>(count, 1) + ROW_STEP - 1) / ROW_STEP * ROW_STEP;
}

void trim(Tensors& tensors, const std::string& name, int64_t count) {
    tensors[name] = named(tensors, name, "tensor").slice(1, 0, padded_rows(count));
}

}  // namespace tubelet::host
