// An engine holds one session for each stage, and runs programs on them. Threads may share it.
#pragma once

#include <chrono>
#include <mutex>

#include "providers.hpp"

namespace tubelet::host {

using Duration = std::chrono::steady_clock::duration;

class Engine {
public:
    Engine(const char* bundle, const tubelet_engine_options& options);

    const Manifest& manifest() const { return bundle_.manifest; }

    // Open a program's stages now, which would otherwise happen on its first run.
    void load(const std::string& program);

    // The program's outputs and results, from its inputs in `tensors`. Adds the graphs' time to `spent`.
    Tensors run(const std::string& program, const Tensors& tensors, Duration& spent);

private:
    struct Stage {
        std::mutex opening;
        Ort::Session session{nullptr};
        Names names;  // the graph's own: its inputs, then its outputs
        std::vector<const char*> inputs, outputs;
    };

    Stage& open(const std::string& name);
    void call(const Step& step, Tensors& tensors, Duration& spent);

    const Bundle bundle_;
    const Provider provider_;
    Ort::Env environment_;
    std::map<std::string, Stage> stages_;
};

}  // namespace tubelet::host
