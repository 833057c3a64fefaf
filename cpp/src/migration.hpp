// Reads a format 1 manifest as format 2, by the changes in tubelet/bundles/format1.json.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tubelet::host {

// Throws std::invalid_argument if entries of format 1 are missing.
nlohmann::json from_format_1(nlohmann::json manifest);

}  // namespace tubelet::host
