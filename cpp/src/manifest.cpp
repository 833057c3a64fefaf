#include "manifest.hpp"

#include <algorithm>
#include <cctype>
#include <cfloat>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "error.hpp"
#include "migration.hpp"

namespace tubelet::host {
namespace {

using nlohmann::json;

constexpr int64_t FORMAT_VERSION = 2;
constexpr size_t MAX_BYTES = 1 << 20;
constexpr int MAX_DEPTH = 16;

void require(bool holds, const std::string& otherwise) {
    if (!holds) throw std::invalid_argument(otherwise);
}

const json::array_t& items(const json& value) { return value.get_ref<const json::array_t&>(); }
const json::object_t& entries(const json& value) { return value.get_ref<const json::object_t&>(); }
std::string text(const json& value) { return value.get<std::string>(); }
std::string brief(const json& value) { return value.dump(-1, ' ', true).substr(0, 110); }

// The library's own conversion would also take a fraction, or a number out of range.
int64_t natural(const json& value) {
    if (!value.is_number_unsigned() || value.get<uint64_t>() > INT32_MAX) {
        throw std::invalid_argument(brief(value) + " is not a size or a version");
    }
    return value.get<int64_t>();
}

float number(const json& value) {
    require(value.is_number() && std::abs(value.get<double>()) <= FLT_MAX, brief(value) + " is not a number");
    return value.get<float>();
}

Names names(const json& value) {
    Names all;
    for (const json& item : items(value)) all.push_back(text(item));
    return all;
}

void check_depth(const json& value, int depth) {
    require(depth < MAX_DEPTH, "nested too deeply");
    if (!value.is_structured()) return;
    for (const json& child : value) check_depth(child, depth + 1);
}

json parse(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    std::string data(MAX_BYTES + 1, '\0');
    file.read(data.data(), static_cast<std::streamsize>(data.size()));
    if (!file.is_open() || file.bad()) fail(TUBELET_ERROR_BUNDLE, path.string(), ": cannot be read; ", MEND);
    data.resize(static_cast<size_t>(file.gcount()));
    require(data.size() <= MAX_BYTES, "larger than 1 MiB");
    json root = json::parse(data);
    check_depth(root, 0);
    return root;
}

// The names of files become parts of paths, so none may hold a separator.
void check_name(const std::string& name) {
    const auto plain = [](unsigned char c) {
        return c > 127 || std::isalnum(c) || c == '_' || c == '.' || c == '-';
    };
    require(
        !name.empty() && name.size() <= 100 && name[0] != '.' && std::all_of(name.begin(), name.end(), plain),
        brief(name) + " is not a plain name inside the folder");
}

TensorSpec tensor_spec(const json& entry, const Manifest& manifest) {
    const std::string dtype = text(entry.at("dtype"));
    require(dtype == "uint8" || dtype == "int64" || dtype == "float32", brief(dtype) + " is not a dtype");
    TensorSpec spec{text(entry.at("name")),
                    dtype == "uint8"   ? DType::uint8
                    : dtype == "int64" ? DType::int64
                                       : DType::float32,
                    {}};
    for (const json& size : items(entry.at("shape"))) {
        if (size.is_string()) {
            require(manifest.axes.count(text(size)), "tensor '" + spec.name + "' has an unknown size");
            spec.shape.emplace_back(text(size));
        } else {
            spec.shape.emplace_back(natural(size));
        }
    }
    return spec;
}

StageSpec stage_spec(const std::string& name, const json& entry, const Manifest& manifest) {
    const json kernel = entry.value("kernel", json());
    StageSpec stage{{},
                    names(entry.at("outputs")),
                    {},
                    entry.value("uses_detector", false),
                    entry.value("heavy", false),
                    !kernel.is_null() && kernel.at("kind") == "resize",
                    entry.value("saturates", true)};
    for (const json& input : items(entry.at("inputs"))) stage.inputs.push_back(tensor_spec(input, manifest));
    for (const auto& [precision, file] : entries(entry.at("graphs"))) {
        require(manifest.checksums.count(text(file)),
                brief(file) + " is not one of the folder's listed files");
        stage.graphs[precision] = text(file);
    }
    require(stage.graphs.count("fp32"), "stage '" + name + "' has no fp32 graph");
    return stage;
}

Program wired(const std::string& name, const json& entry, const Manifest& manifest) {
    Program wiring{{}, {}, names(entry.at("outputs")), names(entry.value("results", json::array()))};
    std::set<std::string> known;
    for (const json& item : items(entry.at("steps"))) {
        const Step step{text(item.at("stage")), names(item.at("inputs")), names(item.at("outputs"))};
        const auto stage = manifest.stages.find(step.stage);
        require(stage != manifest.stages.end(),
                "program '" + name + "' calls the unknown '" + step.stage + "'");
        require(step.inputs.size() == stage->second.inputs.size() &&
                    step.outputs.size() == stage->second.outputs.size(),
                "program '" + name + "' does not fit the tensors of stage '" + step.stage + "'");
        for (const std::string& input : step.inputs) {
            if (known.insert(input).second) wiring.inputs.push_back(input);
        }
        known.insert(step.outputs.begin(), step.outputs.end());
        wiring.steps.push_back(step);
    }
    for (const Names* kept : {&wiring.outputs, &wiring.results}) {
        for (const std::string& output : *kept) {
            require(known.count(output), "program '" + name + "' never writes '" + output + "'");
        }
    }
    return wiring;
}

Policy policy_of(const json& entry) {
    Policy policy;
    for (const auto& [name, value] : entries(entry)) policy[name] = number(value);
    const float start = number(entry.at("start_score")), keep = number(entry.at("keep_score"));
    require(0 <= keep && keep <= start && start <= 1, "a policy's scores are not from 0 to 1");
    require(number(entry.at("keyframe_rate")) > 0, "a policy's keyframe_rate is not over 0");
    return policy;
}

// A class for each class. An empty list stands for each class itself.
std::vector<int64_t> by_class(const json& list, size_t classes) {
    std::vector<int64_t> table(classes);
    std::iota(table.begin(), table.end(), 0);
    const std::string unfit = "groups or reported do not fit the labels";
    require(items(list).empty() || list.size() == classes, unfit);
    for (size_t i = 0; i < list.size(); ++i) {
        table[i] = natural(list[i]);
        require(static_cast<size_t>(table[i]) < classes, unfit);
    }
    return table;
}

Manifest build(const json& root) {
    Manifest manifest;
    manifest.labels = names(root.at("labels"));
    manifest.groups = by_class(root.value("groups", json::array()), manifest.labels.size());
    manifest.reported = by_class(root.value("reported", json::array()), manifest.labels.size());
    manifest.policy = policy_of(root.at("policy"));
    manifest.given_policy = policy_of(root.at("given_policy"));
    for (const json& entry : items(root.at("options"))) {
        manifest.options.push_back({text(entry.at("name")), number(entry.value("default", json(0)))});
    }
    manifest.context = natural(root.value("context", json(0u)));
    for (const auto& [file, checksum] : entries(root.at("checksums"))) {
        check_name(file);
        manifest.checksums[file] = text(checksum);
    }
    for (const auto& [name, entry] : entries(root.at("axes"))) {
        const Axis axis{natural(entry.at("least")), natural(entry.at("usual")), natural(entry.at("most"))};
        require(axis.least <= axis.usual && axis.usual <= axis.most,
                "the sizes of axis '" + name + "' are out of order");
        manifest.axes[name] = axis;
    }
    for (const json& entry : items(root.at("state"))) manifest.state.push_back(tensor_spec(entry, manifest));
    for (const auto& [name, entry] : entries(root.at("stages"))) {
        manifest.stages[name] = stage_spec(name, entry, manifest);
    }
    for (const auto& [name, entry] : entries(root.at("programs"))) {
        manifest.programs[name] = wired(name, entry, manifest);
    }
    return manifest;
}

}  // namespace

const Program& Manifest::program(const std::string& name) const { return named(programs, name, "program"); }

int64_t Manifest::most(const std::string& axis) const { return named(axes, axis, "axis").most; }

Manifest Manifest::read(const std::filesystem::path& path) {
    std::string cause;
    try {
        const json root = parse(path);
        const int64_t version = natural(root.at("format_version"));
        if (version > FORMAT_VERSION) {
            fail(TUBELET_ERROR_BUNDLE, path.string(), ": format version ", version,
                 " is newer than this library reads (", FORMAT_VERSION, "); upgrade libtubelet");
        }
        require(version >= 1, "there is no format version " + std::to_string(version));
        return build(version == 1 ? from_format_1(root) : root);
    } catch (const json::parse_error& error) {  // its own message quotes bytes that may not be UTF-8
        cause = "not JSON at byte " + std::to_string(error.byte);
    } catch (const json::exception& error) {
        cause = error.what();
    } catch (const std::invalid_argument& error) {
        cause = error.what();
    }
    fail(TUBELET_ERROR_BUNDLE, path.string(), ": damaged (", cause, "); ", MEND);
}

}  // namespace tubelet::host
