#include "options.hpp"

#include <strings.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace tubelet::host {
namespace {

constexpr float NEVER = 1e30f;
constexpr size_t MOST_POLYGONS = 32, MOST_CORNERS = 64;

struct Range {
    const char* name;
    float tubelet_stream_options::*field;
    float unset, least, most;
    const char* kind;
};

constexpr Range RANGES[] = {
    {"budget", &tubelet_stream_options::budget, 0, 0.02f, 1, "0 for no cap, or a share of the frames"},
    {"effort", &tubelet_stream_options::effort, TUBELET_DEFAULT, 0.25f, 4, "a number"},
    {"min_score", &tubelet_stream_options::min_score, TUBELET_DEFAULT, 0, 1, "a number"},
    {"max_age", &tubelet_stream_options::max_age, TUBELET_DEFAULT, 0, 3600, "seconds"},
    {"min_length", &tubelet_stream_options::min_length, TUBELET_DEFAULT, 0, 3600, "seconds"},
};

[[noreturn]] void unsupported(const char* name) {
    refuse(name,
           ": this bundle's graphs do not have it; leave it out or, for the fast preset, write new ones ",
           "with `tubelet export NEW --weights BUNDLE/weights.safetensors`");
}

std::map<std::string, float> given_numbers(const Manifest& manifest, const tubelet_stream_options& given) {
    const int64_t longest = std::min(LONGEST_GAP, manifest.most("frames") - 1);
    if (given.every < 0 || given.every > longest) {
        refuse("every ", given.every, ": choose from 1 to ", longest, ", or 0 to decide as it goes");
    }
    std::map<std::string, float> numbers = {{"every", static_cast<float>(given.every)}};
    for (const Range& range : RANGES) {
        const float value = given.*range.field;
        if (value == range.unset) continue;
        if (!within(value, range.least, range.most)) {
            refuse(range.name, " ", value, ": choose ", range.kind, " from ", range.least, " to ",
                   range.most);
        }
        const auto is_it = [&](const Option& option) { return option.name == range.name; };
        if (std::none_of(manifest.options.begin(), manifest.options.end(), is_it)) unsupported(range.name);
        numbers[range.name] = value;
    }
    return numbers;
}

// Naming one of the classes that are reported as one names them all.
std::vector<float> wanted_classes(const Manifest& manifest, const char* const* classes, size_t count) {
    if (count > MOST_ITEMS) refuse("class_count ", count, ": too many; 0 reports every class");
    if (count) required(classes, "classes");
    std::set<int64_t> chosen;
    for (size_t i = 0; i < count; ++i) {
        const char* name = &required(classes[i], "a name in classes");
        bool known = false;
        for (size_t id = 0; id < manifest.labels.size(); ++id) {
            if (strcasecmp(manifest.labels[id].c_str(), name) != 0) continue;
            chosen.insert(manifest.reported[id]);
            known = true;
        }
        if (known) continue;
        std::string choices;
        for (const std::string& label : manifest.labels) choices += (choices.empty() ? "" : ", ") + label;
        refuse("class '", name, "': unknown; choose from ", choices);
    }
    std::vector<float> wanted;
    for (const int64_t shown : manifest.reported) wanted.push_back(!count || chosen.count(shown));
    return wanted;
}

std::optional<Corners> region_of_interest(const int32_t (&roi)[4]) {
    const Corners corners = {roi[0], roi[1], roi[2], roi[3]};
    if (corners == Corners{}) return std::nullopt;
    if (roi[2] <= roi[0] || roi[3] <= roi[1]) {
        refuse("roi ", joined(corners), ": has no area; give the top left corner, then the bottom right");
    }
    return corners;
}

// A polygon with fewer corners than another repeats its last.
std::vector<Polygon> polygons(const Manifest& manifest, const tubelet_polygon* given, size_t count) {
    if (!count) return {Polygon(6)};  // of no area
    const Names& read = manifest.program("select").inputs;
    if (!std::count(read.begin(), read.end(), "ignore")) unsupported("ignore");
    if (count > MOST_POLYGONS) refuse("ignore_count ", count, ": give up to ", MOST_POLYGONS, " polygons");
    required(given, "ignore");
    std::vector<Polygon> all;
    size_t longest = 0;
    for (const tubelet_polygon* each = given; each != given + count; ++each) {
        if (each->count < 3 || each->count > MOST_CORNERS) {
            refuse("ignore: a polygon has ", each->count, " points; give from 3 to ", MOST_CORNERS);
        }
        const float* points = &required(each->points, "a polygon's points");
        float reach = 0;
        for (const float value : all.emplace_back(points, points + 2 * each->count)) {
            if (!std::isfinite(value)) refuse("ignore: polygons need finite points");
            reach = std::max(reach, std::abs(value));
        }
        if (reach <= 1) refuse("ignore: a polygon is under a pixel in size; give pixels, not fractions");
        longest = std::max(longest, all.back().size());
    }
    for (Polygon& polygon : all) {
        while (polygon.size() < longest) polygon.push_back(polygon[polygon.size() - 2]);
    }
    return all;
}

}  // namespace

Tensor StreamOptions::columns(const Manifest& manifest, const Policy& policy) const {
    std::map<std::string, float> values = numbers;  // these come first: what follows replaces nothing
    values.insert(policy.begin(), policy.end());
    values.emplace("min_score", policy.at("start_score"));
    std::vector<float> row;
    for (const Option& option : manifest.options) {
        row.push_back(values.emplace(option.name, option.otherwise).first->second);
    }
    return Tensor::of({1, static_cast<int64_t>(row.size())}, row);
}

// "class_table" holds what each class is reported as, its group, and whether that group is wanted.
Tensors StreamOptions::class_tensors(const Manifest& manifest) const {
    std::set<int64_t> groups;
    for (size_t id = 0; id < wanted.size(); ++id) {
        if (wanted[id] != 0) groups.insert(manifest.groups[id]);
    }
    std::vector<int64_t> table;
    for (size_t id = 0; id < wanted.size(); ++id) {
        const int64_t group = manifest.groups[id];
        table.insert(table.end(), {manifest.reported[id], group, static_cast<int64_t>(groups.count(group))});
    }
    const auto classes = static_cast<int64_t>(wanted.size());
    return {{"wanted", Tensor::of({1, classes}, wanted)},
            {"class_table", Tensor::of({1, classes, 3}, table)}};
}

Tensor StreamOptions::ignored(const Region& region) const {
    std::vector<float> shares;
    for (const Polygon& polygon : ignore) {
        for (size_t i = 0; i < polygon.size(); ++i) shares.push_back(region.to_share(polygon[i], i));
    }
    const auto corners = static_cast<int64_t>(ignore[0].size() / 2);
    return Tensor::of({1, static_cast<int64_t>(ignore.size()), corners, 2}, shares);
}

StreamOptions stream_options(const Manifest& manifest, const tubelet_stream_options& given) {
    if (given.mode != TUBELET_LIVE && given.mode != TUBELET_CLIP) {
        refuse("mode ", given.mode, ": unknown; choose TUBELET_LIVE or TUBELET_CLIP");
    }
    if (given.mode == TUBELET_LIVE && !manifest.runs_live()) {
        refuse("this bundle's preset looks ahead, so it cannot run live; choose TUBELET_CLIP");
    }
    return {given.mode == TUBELET_CLIP,
            given.detector != 0,
            given_numbers(manifest, given),
            wanted_classes(manifest, given.classes, given.class_count),
            region_of_interest(given.roi),
            polygons(manifest, given.ignore, given.ignore_count),
            std::nullopt};
}

StreamOptions follow_options(const Manifest& manifest, const float* boxes, size_t count) {
    const auto capacity = static_cast<size_t>(manifest.most("rows"));
    if (!count || count > capacity) {
        refuse("boxes: there are ", count, "; a stream follows from 1 to ", capacity);
    }
    StreamOptions options = stream_options(manifest, TUBELET_STREAM_OPTIONS_INIT);
    options.detector = false;
    options.numbers = {{"every", NEVER}, {"following", 1.0f}};
    options.anchors = check_anchors(boxes, count);
    return options;
}

}  // namespace tubelet::host
