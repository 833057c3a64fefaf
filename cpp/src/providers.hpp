// Where a stage runs and at what precision, as options for ONNX Runtime.
#pragma once

#include <onnxruntime_cxx_api.h>

#include "bundle.hpp"
#include "tubelet.h"

namespace tubelet::host {

class Provider {
public:
    Provider(const Bundle& bundle, const tubelet_engine_options& options);

    Ort::SessionOptions options(const StageSpec& stage) const;

    // Tensors are in host memory, so only a heavy stage gains from a GPU.
    bool on_gpu(const StageSpec& stage) const { return kind_ != TUBELET_CPU && stage.heavy; }

    std::string precision(const StageSpec& stage) const {
        return kind_ == TUBELET_CPU || stage.heavy ? precision_ : "fp32";
    }

    [[noreturn]] void unavailable(const char* cause) const;

private:
    // Whether 8-bit sums would, unless ONNX Runtime is told to take slower kernels.
    bool saturates(const StageSpec& stage) const { return stage.saturates && !fast_int8_; }
    std::string choose_precision(int32_t asked) const;
    std::string profile(const StageSpec& stage, int64_t Axis::*bound) const;
    void add_cuda(Ort::SessionOptions& options) const;
    void add_tensorrt(Ort::SessionOptions& options, const StageSpec& stage) const;

    const Bundle& bundle_;
    int32_t kind_, threads_, device_;
    bool fast_int8_;
    std::string plan_cache_, precision_;
};

}  // namespace tubelet::host
