#include "migration.hpp"

#include <nlohmann/json.hpp>

namespace tubelet::host {
namespace {

constexpr char FORMAT_1_CHANGES[] =
#include "format1.inc"
    ;

void rename_tensors(nlohmann::json& value, const nlohmann::json& changes) {
    if (value.is_structured()) {
        for (nlohmann::json& child : value) rename_tensors(child, changes);
    }
    if (!value.is_string()) return;
    const auto name = value.get<std::string>();
    value = changes.at("tensors").value(name, name);
    for (const auto& [old, prefix] : changes.at("prefixes").items()) {
        if (name.rfind(old, 0) == 0) value = prefix.get<std::string>() + name.substr(old.size());
    }
}

}  // namespace

nlohmann::json from_format_1(nlohmann::json manifest) {
    const auto changes = nlohmann::json::parse(FORMAT_1_CHANGES);
    try {
        rename_tensors(manifest.at("programs"), changes);
        return manifest.patch(changes.at("patch"));
    } catch (const nlohmann::json::exception&) {
        throw std::invalid_argument("it lacks entries of format 1");
    }
}

}  // namespace tubelet::host
