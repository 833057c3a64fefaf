// The entries of manifest.json that a host needs. docs/format.md describes them.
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
    bool uses_detector, heavy, resizes;
    bool saturates;  // the "uint8" graph's weights may overflow AVX2's 16-bit sums of two products
};

struct Step {
    std::string stage;
    Names inputs, outputs;
};

struct Program {
    std::vector<Step> steps;
    Names inputs;            // read before any step writes them
    Names outputs, results;  // here both are in host memory
};

// How the tracker takes a source of detections: the values of the options of these names.
using Policy = std::map<std::string, float>;

struct Option {
    std::string name;
    float otherwise;  // where the host has no value for it
};

struct Manifest {
    static Manifest read(const std::filesystem::path& path);

    const Program& program(const std::string& name) const;
    int64_t most(const std::string& axis) const;
    bool runs_live() const { return programs.count("live.rgb"); }

    Names labels;
    std::vector<int64_t> groups, reported;  // by class
    Policy policy, given_policy;            // for the bundle's detector, and for the caller's detections
    std::vector<Option> options;            // the columns of the tensor "options"
    int64_t context;                        // entries of clip mode's window that stay after their frames
    std::map<std::string, StageSpec> stages;
    std::map<std::string, Program> programs;
    std::map<std::string, Axis> axes;
    std::vector<TensorSpec> state;
    std::map<std::string, std::string> checksums;
};

}  // namespace tubelet::host
