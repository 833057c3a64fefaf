// The entries of manifest.json that a host needs. docs/bundles.md describes them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tensor.hpp"

namespace tubelet::host {

using Names = std::vector<std::string>;

struct Axis {
    int64_t least, usual, most;
};

struct TensorSpec {
    std::string name;
    DType dtype;
    std::vector<std::variant<int64_t, std::string>> shape;  // sizes, and names of axes
};

struct StageSpec {
    std::vector<TensorSpec> inputs;
    Names outputs;
    std::map<std::string, std::string> graphs;  // file names by precision; there is always "fp32"
    bool uses_detector, heavy;
};

struct Step {
    std::string stage;
    Names inputs, outputs;
};

struct Program {
    std::vector<Step> steps;
    Names inputs;   // read before any step writes them
    Names outputs;  // the manifest's outputs and results: here all tensors are in host memory
};

struct Manifest {
    static Manifest read(const std::filesystem::path& path);

    Names labels;
    float min_score;
    std::map<std::string, StageSpec> stages;
    std::map<std::string, Program> programs;
    std::map<std::string, Axis> axes;
    std::vector<TensorSpec> state;
    std::map<std::string, std::string> checksums;
};

}  // namespace tubelet::host
