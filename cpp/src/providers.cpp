#include "providers.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "error.hpp"

namespace tubelet::host {
namespace {

constexpr const char* PROVIDERS[] = {"cpu", "cuda", "tensorrt"};
constexpr const char* PRECISIONS[] = {"auto", "fp32", "fp16", "int8"};
constexpr int32_t MOST_THREADS = 1024;

// Whether the processor has VNNI or Arm's dot product.
bool has_fast_int8() {
    std::ifstream flags("/proc/cpuinfo");
    for (std::string word; flags >> word;) {
        if (word == "avx512_vnni" || word == "avx_vnni" || word == "asimddp") return true;
    }
    return false;
}

int32_t usable_cores() {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
    return static_cast<int32_t>(std::thread::hardware_concurrency());
}

}  // namespace

Provider::Provider(const Bundle& bundle, const tubelet_engine_options& options)
    : bundle_(bundle),
      kind_(options.provider),
      threads_(options.threads ? options.threads : usable_cores()),
      device_(options.device),
      fast_int8_(has_fast_int8()),
      plan_cache_(options.plan_cache ? options.plan_cache : "") {
    if (kind_ < TUBELET_CPU || kind_ > TUBELET_TENSORRT) {
        refuse("provider ", kind_, ": unknown; choose TUBELET_CPU, TUBELET_CUDA or TUBELET_TENSORRT");
    }
    if (options.threads < 0 || options.threads > MOST_THREADS) {
        refuse("threads ", options.threads, ": choose from 1 to ", MOST_THREADS, ", or 0 for every core");
    }
    if (device_ < 0) refuse("device ", device_, ": GPUs count from 0");
    precision_ = choose_precision(options.precision);
}

std::string Provider::choose_precision(int32_t asked) const {
    if (asked < TUBELET_AUTO_PRECISION || asked > TUBELET_INT8) {
        refuse("precision ", asked, ": unknown; choose a tubelet_precision");
    }
    if (asked == TUBELET_AUTO_PRECISION) {
        const auto& stages = bundle_.manifest.stages;
        const bool slow = std::any_of(stages.begin(), stages.end(), [&](const auto& stage) {
            return stage.second.graphs.count("uint8") && saturates(stage.second);
        });
        if (kind_ == TUBELET_CPU && !slow && bundle_.holds("uint8")) return "uint8";
        // Once it may use FP16, the TensorRT provider may also use it where the graph says FP32.
        return kind_ == TUBELET_CUDA && bundle_.holds("fp16") ? "fp16" : "fp32";
    }
    if ((kind_ == TUBELET_CPU && asked == TUBELET_FP16) || (kind_ == TUBELET_CUDA && asked == TUBELET_INT8)) {
        refuse("precision ", PRECISIONS[asked], ": not offered by the ", PROVIDERS[kind_],
               " provider; choose fp32 or ", kind_ == TUBELET_CPU ? "int8" : "fp16");
    }
    const std::string precision = kind_ == TUBELET_CPU && asked == TUBELET_INT8 ? "uint8" : PRECISIONS[asked];
    if (!bundle_.holds(precision)) {
        fail(TUBELET_ERROR_BUNDLE, bundle_.folder.string(), ": holds no ", PRECISIONS[asked],
             " graph; choose fp32, or export it again");
    }
    return precision;
}

Ort::SessionOptions Provider::options(const StageSpec& stage) const {
    Ort::SessionOptions options;
    options.SetLogSeverityLevel(
        ORT_LOGGING_LEVEL_FATAL);  // a failure is returned, so it need not be printed too
    options.DisableMemPattern();   // it would keep a plan and a block of memory for each size of input
    // Waking threads costs a small stage more than they save, and threads that spin take the next stage's
    // cores.
    options.SetIntraOpNumThreads((stage.heavy || stage.resizes) && !on_gpu(stage) ? threads_ : 1);
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    if (saturates(stage)) options.AddConfigEntry("session.x64quantprecision", "1");
    if (!on_gpu(stage)) return options;
    try {
        kind_ == TUBELET_CUDA ? add_cuda(options) : add_tensorrt(options, stage);
    } catch (const Ort::Exception& error) {
        unavailable(error.what());
    }
    return options;
}

void Provider::unavailable(const char* cause) const {
    fail(TUBELET_ERROR_PROVIDER, "provider ", PROVIDERS[kind_], ": cannot run here (", cause,
         "); build against an ONNX Runtime that has it, with its libraries on the path, or choose "
         "TUBELET_CPU");
}

void Provider::add_cuda(Ort::SessionOptions& options) const {
    const OrtApi& api = Ort::GetApi();
    OrtCUDAProviderOptionsV2* made = nullptr;
    Ort::ThrowOnError(api.CreateCUDAProviderOptions(&made));
    const std::shared_ptr<OrtCUDAProviderOptionsV2> cuda(made, api.ReleaseCUDAProviderOptions);
    const std::string device = std::to_string(device_);
    const char* keys[] = {"device_id", "cudnn_conv_algo_search"};
    const char* values[] = {device.c_str(), "HEURISTIC"};
    Ort::ThrowOnError(api.UpdateCUDAProviderOptions(made, keys, values, std::size(keys)));
    options.AppendExecutionProvider_CUDA_V2(*cuda);
}

void Provider::add_tensorrt(Ort::SessionOptions& options, const StageSpec& stage) const {
    const OrtApi& api = Ort::GetApi();
    OrtTensorRTProviderOptionsV2* made = nullptr;
    Ort::ThrowOnError(api.CreateTensorRTProviderOptions(&made));
    const std::shared_ptr<OrtTensorRTProviderOptionsV2> tensorrt(made, api.ReleaseTensorRTProviderOptions);
    const std::string graph = stage.graphs.count(precision_) ? precision_ : "fp32";
    std::map<std::string, std::string> settings = {
        {"device_id", std::to_string(device_)},
        {"trt_fp16_enable", graph != "fp32" ? "1" : "0"},
        {"trt_int8_enable", graph == "int8" ? "1" : "0"},
        {"trt_layer_norm_fp32_fallback", "1"},
        // Without a profile, each new size of frame would build a new plan.
        {"trt_profile_min_shapes", profile(stage, &Axis::least)},
        {"trt_profile_opt_shapes", profile(stage, &Axis::usual)},
        {"trt_profile_max_shapes", profile(stage, &Axis::most)},
    };
    if (!plan_cache_.empty()) {
        // The provider names a plan after the graph's structure, so new weights need a folder of their own.
        std::string version;
        for (const auto& entry : bundle_.manifest.checksums) version += entry.second;
        settings["trt_engine_cache_enable"] = "1";
        settings["trt_engine_cache_path"] =
            plan_cache_ + "/" + std::to_string(std::hash<std::string>()(version));
        std::error_code error;
        std::filesystem::create_directories(settings["trt_engine_cache_path"], error);
        if (error) refuse(plan_cache_, ": cannot hold plans (", error.message(), "); name a writable folder");
    }
    std::vector<const char*> keys, values;
    for (const auto& [key, value] : settings) {
        keys.push_back(key.c_str());
        values.push_back(value.c_str());
    }
    Ort::ThrowOnError(api.UpdateTensorRTProviderOptions(made, keys.data(), values.data(), keys.size()));
    options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");  // for nodes that TensorRT turns down
    options.AppendExecutionProvider_TensorRT_V2(*tensorrt);
}

// Such as "pixels:1x3x384x576". A stream runs alone, so the batch is always one.
std::string Provider::profile(const StageSpec& stage, int64_t Axis::*bound) const {
    std::string shapes;
    for (const TensorSpec& input : stage.inputs) {
        shapes += (shapes.empty() ? "" : ",") + input.name + ":1";
        for (size_t i = 1; i < input.shape.size(); ++i) {
            const auto* axis = std::get_if<std::string>(&input.shape[i]);
            shapes += "x" + std::to_string(axis ? bundle_.manifest.axes.at(*axis).*bound
                                                : std::get<int64_t>(input.shape[i]));
        }
    }
    return shapes;
}

}  // namespace tubelet::host
