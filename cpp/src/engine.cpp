#include "engine.hpp"

#include <cstdlib>

#include "error.hpp"

namespace tubelet::host {
namespace {

// ONNX Runtime reads this when its environment is made, and has no call that stops all of its telemetry.
// It is set as the library loads because setenv is not safe once the program has threads.
__attribute__((constructor)) void disable_telemetry() { setenv("ORT_DISABLE_TELEMETRY", "1", 0); }

Ort::Env make_environment() {
    if (!OrtGetApiBase()->GetApi(ORT_API_VERSION)) {
        fail(TUBELET_ERROR_RUNTIME, "ONNX Runtime ", OrtGetApiBase()->GetVersionString(),
             " is older than the headers that libtubelet was built with; use 1.", ORT_API_VERSION,
             " or later");
    }
    Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "tubelet");
    environment.DisableTelemetryEvents();
    return environment;
}

}  // namespace

Engine::Engine(const char* bundle, const tubelet_engine_options& options)
    : bundle_(bundle), provider_(bundle_, options), environment_(make_environment()) {
    for (const auto& [name, spec] : manifest().stages) {
        stages_.try_emplace(name);
        // Whether a provider's libraries load shows only when a session is made.
        if (provider_.on_gpu(spec) && !spec.uses_detector) open(name);
    }
}

void Engine::load(const std::string& program) {
    for (const Step& step : manifest().program(program).steps) open(step.stage);
}

Tensors Engine::run(const std::string& program, const Tensors& tensors, Duration& spent) {
    const Program& wiring = manifest().program(program);
    Tensors scope, answer;
    for (const std::string& name : wiring.inputs) scope[name] = named(tensors, name, "tensor");
    for (const Step& step : wiring.steps) call(step, scope, spent);
    for (const std::string& name : wiring.outputs) answer[name] = scope.at(name);
    for (const std::string& name : wiring.results) answer[name] = scope.at(name);
    return answer;
}

Engine::Stage& Engine::open(const std::string& name) {
    Stage& stage = stages_.at(name);
    const std::lock_guard lock(stage.opening);
    if (stage.session) return stage;
    const StageSpec& spec = manifest().stages.at(name);
    const std::filesystem::path graph = bundle_.graph(spec, provider_.precision(spec));
    Ort::Session session{nullptr};
    try {
        session = Ort::Session(environment_, graph.c_str(), provider_.options(spec));
    } catch (const Ort::Exception& error) {
        if (provider_.on_gpu(spec)) provider_.unavailable(error.what());
        fail(TUBELET_ERROR_BUNDLE, graph.string(), ": ONNX Runtime cannot load it (", error.what(), "); ",
             MEND);
    }
    const size_t inputs = spec.inputs.size(), outputs = spec.outputs.size();
    if (session.GetInputCount() != inputs || session.GetOutputCount() != outputs) {
        misfit("the graph of stage '", name, "' has other tensors than the manifest lists");
    }
    Ort::AllocatorWithDefaultOptions allocator;
    stage.names.assign(inputs + outputs, "");
    stage.inputs.resize(inputs);
    stage.outputs.resize(outputs);
    for (size_t i = 0; i < inputs; ++i) {
        stage.inputs[i] = (stage.names[i] = session.GetInputNameAllocated(i, allocator).get()).c_str();
    }
    for (size_t i = 0; i < outputs; ++i) {
        stage.outputs[i] =
            (stage.names[inputs + i] = session.GetOutputNameAllocated(i, allocator).get()).c_str();
    }
    stage.session = std::move(session);
    return stage;
}

void Engine::call(const Step& step, Tensors& tensors, Duration& spent) {
    Stage& stage = open(step.stage);
    std::vector<const OrtValue*> inputs;
    for (const std::string& name : step.inputs) inputs.push_back(tensors.at(name).get());
    std::vector<OrtValue*> outputs(step.outputs.size());
    const auto start = std::chrono::steady_clock::now();
    const Ort::Status status(Ort::GetApi().Run(stage.session, nullptr, stage.inputs.data(), inputs.data(),
                                               inputs.size(), stage.outputs.data(), outputs.size(),
                                               outputs.data()));
    spent += std::chrono::steady_clock::now() - start;
    if (!status.IsOK()) {
        fail(TUBELET_ERROR_RUNTIME, "stage '", step.stage, "' failed (", status.GetErrorMessage(),
             "); reset the stream");
    }
    for (size_t i = 0; i < outputs.size(); ++i) tensors[step.outputs[i]] = Tensor(outputs[i]);
}

}  // namespace tubelet::host
