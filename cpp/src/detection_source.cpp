#include "detection_source.hpp"

#include <algorithm>
#include <numeric>

namespace tubelet::host {

DetectionSource::DetectionSource(const Manifest& manifest, const StreamOptions& options)
    : manifest_(manifest),
      options_(options),
      columns_(options.columns(manifest, options.detector ? manifest.policy : manifest.given_policy)),
      given_columns_(options.columns(manifest, manifest.given_policy)) {
    if (options.detector && !manifest.programs.count("detect.rgb")) {
        fail(TUBELET_ERROR_BUNDLE,
             "the bundle has no detector that this library can run; write one that does ",
             "with `tubelet export NEW --detector MODEL`, or set detector to 0 and give detections");
    }
}

Tensors DetectionSource::tensors() const {
    Tensors first = options_.class_tensors(manifest_);
    first["options"] = columns_;
    return first;
}

std::string DetectionSource::detect(Tensors& tensors, const Region& region, Picture& picture) const {
    update(tensors,
           {{"image", picture.tensor()}, {"options", columns_}, {"ignore", options_.ignored(region)}});
    return "detect." + picture.format();
}

std::string DetectionSource::accept(Tensors& tensors, const Region& region, const Detections& given,
                                    std::vector<int64_t>& order) const {
    order.resize(given.size());
    std::iota(order.begin(), order.end(), 0);
    const auto at = [&](int64_t place) -> const Detection& { return given[static_cast<size_t>(place)]; };
    std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return at(a).score > at(b).score; });
    order.resize(std::min(order.size(), static_cast<size_t>(manifest_.most("detections"))));
    std::vector<float> boxes, scores;
    std::vector<int64_t> classes;
    for (const int64_t place : order) {
        for (size_t i = 0; i < 4; ++i) boxes.push_back(region.to_share(at(place).box[i], i));
        scores.push_back(at(place).score);
        classes.push_back(at(place).class_id);
    }
    const int64_t rows = padded_rows(static_cast<int64_t>(order.size()));
    update(tensors, {{"det_boxes", Tensor::of({1, rows, 4}, boxes)},
                     {"det_scores", Tensor::of({1, rows}, scores)},
                     {"det_classes", Tensor::of({1, rows}, classes)},
                     {"options", given_columns_},
                     {"ignore", options_.ignored(region)}});
    return options_.anchors ? "accept" : "select";
}

}  // namespace tubelet::host
