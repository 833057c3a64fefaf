// ONNX Runtime's tensors, and the few things that the loop does to them. Types and bounds are checked, since
// a bundle's graphs decide the shapes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct OrtValue;

namespace tubelet::host {

enum class DType { uint8, int64, float32 };
using Shape = std::vector<int64_t>;

// Copies share their data, which nothing changes once a tensor is made.
class Tensor {
public:
    Tensor() = default;
    explicit Tensor(OrtValue* owned);

    static Tensor zeros(DType dtype, const Shape& shape);
    static Tensor of(const Shape& shape, const std::vector<float>& values);  // padded with zeros
    static Tensor of(const Shape& shape, const std::vector<int64_t>& values);
    static Tensor borrow(const Shape& shape, const uint8_t* bytes);
    static Tensor concatenate(const std::vector<Tensor>& pieces, size_t axis);

    Shape shape() const;
    int64_t size(size_t axis) const;

    // As in Python, the bounds stop at the end of the axis.
    Tensor slice(size_t axis, int64_t begin, int64_t end = INT64_MAX) const;

    std::vector<float> floats() const;
    std::vector<int64_t> integers() const;
    int64_t count() const;  // the value of a tensor that holds one whole number, not negative

    const OrtValue* get() const { return value_.get(); }

private:
    DType dtype() const;
    uint8_t* bytes() const;
    template <class Element>
    std::vector<Element> elements(DType expected) const;
    template <class Element>
    static Tensor padded(DType dtype, const Shape& shape, const std::vector<Element>& values);

    std::shared_ptr<OrtValue> value_;
};

using Tensors = std::unordered_map<std::string, Tensor>;

inline void update(Tensors& tensors, const Tensors& newer) {
    for (const auto& [name, tensor] : newer) tensors[name] = tensor;
}

// The rows that a table of `count` takes.
int64_t padded_rows(int64_t count);

// Cut the tensor `name` to the rows that `count` take.
void trim(Tensors& tensors, const std::string& name, int64_t count);

}  // namespace tubelet::host
