// A folder of graphs and weights. Opening one reads JSON and hashes files; it runs nothing from it.
#pragma once

#include "manifest.hpp"

namespace tubelet::host {

class Bundle {
public:
    explicit Bundle(const char* utf8_folder);

    bool holds(const std::string& precision) const;

    // A stage's graph at `precision`, or at FP32 if it has no such graph. The detector's weights, which are
    // large and which some streams never need, are checked here.
    std::filesystem::path graph(const StageSpec& stage, const std::string& precision) const;

    const std::filesystem::path folder;
    const Manifest manifest;

private:
    void check(const std::string& name) const;
};

}  // namespace tubelet::host
