// Raw frames and their detections, as tests/cpp/recording.py writes them, and the settings to play them with.
#pragma once

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>
#include <tubelet.hpp>

// Arguments of the form NAME=VALUE.
class Settings {
public:
    Settings(int argc, char** argv) {
        for (const std::string argument : std::vector<char*>(argv + 1, argv + argc)) {
            const size_t equals = argument.find('=');
            values_[argument.substr(0, equals)] = argument.substr(equals + 1);
        }
    }

    std::string text(const std::string& name) const { return values_.count(name) ? values_.at(name) : ""; }

    double number(const std::string& name, double otherwise = 0) const {
        return values_.count(name) ? std::stod(values_.at(name)) : otherwise;
    }

    std::vector<std::string> list(const std::string& name) const {
        std::vector<std::string> items;
        std::istringstream joined(text(name));
        for (std::string item; std::getline(joined, item, ',');) items.push_back(item);
        return items;
    }

    std::vector<float> numbers(const std::string& name) const {
        std::vector<float> items;
        for (const std::string& item : list(name)) items.push_back(std::stof(item));
        return items;
    }

    bool lists(const std::string& name, size_t value) const {
        const std::vector<float> items = numbers(name);
        return std::count(items.begin(), items.end(), value);
    }

    tubelet::Engine engine() const {
        tubelet::EngineOptions options;
        options.provider = number("provider");
        options.threads = number("threads", 1);
        return tubelet::Engine(text("bundle"), options);
    }

    tubelet::Stream stream(const tubelet::Engine& engine) const {
        const std::vector<float> follow = numbers("follow");
        std::vector<tubelet::Box> boxes(follow.size() / 4);
        for (size_t i = 0; i < boxes.size() * 4; ++i) boxes[i / 4][i % 4] = follow[i];
        if (!boxes.empty()) return engine.follow(boxes);
        const std::vector<std::string> names = list("classes");
        std::vector<const char*> classes;
        for (const std::string& name : names) classes.push_back(name.c_str());
        tubelet::StreamOptions options;
        options.mode = text("mode") == "clip" ? TUBELET_CLIP : TUBELET_LIVE;
        options.every = number("every");
        options.budget = number("budget", options.budget);
        options.min_score = number("min_score", options.min_score);
        options.classes = classes.data();
        options.class_count = classes.size();
        options.detector = number("detector");
        options.effort = number("effort", options.effort);
        options.max_age = number("max_age", options.max_age);
        options.min_length = number("min_length", options.min_length);
        const std::vector<float> roi = numbers("roi"), points = numbers("ignore");
        std::copy(roi.begin(), roi.end(), options.roi);
        std::vector<tubelet_polygon> polygons;  // `corners` says how many of the points each one takes
        const float* next = points.data();
        for (const size_t corners : numbers("corners")) {
            polygons.push_back({next, corners});
            next += 2 * corners;
        }
        options.ignore = polygons.data();
        options.ignore_count = polygons.size();
        return engine.stream(options);
    }

private:
    std::map<std::string, std::string> values_;
};

struct Recording {
    explicit Recording(const std::string& folder) {
        std::ifstream index(folder + "/index.txt"), pixels(folder + "/pixels.raw", std::ios::binary);
        size_t bytes, count;
        for (Picture picture; index >> picture.format >> picture.width >> picture.height >> bytes >> count;) {
            picture.pixels.resize(bytes);
            pixels.read(reinterpret_cast<char*>(picture.pixels.data()), bytes);
            picture.detections.resize(count);
            for (auto& [box, score, class_id] : picture.detections) {
                index >> box[0] >> box[1] >> box[2] >> box[3] >> score >> class_id;
            }
            pictures.push_back(picture);
        }
        if (pictures.empty() || !pixels) throw std::runtime_error(folder + ": not a recording");
    }

    struct Picture {
        int32_t format, width, height;
        std::vector<uint8_t> pixels;
        std::vector<tubelet::Detection> detections;

        tubelet::Image image() const {
            tubelet::Image view;
            view.format = format;
            view.width = width;
            view.height = height;
            view.strides[0] = width * (format == TUBELET_RGB || format == TUBELET_BGR ? 3 : 1);
            view.planes[0] = pixels.data();
            if (format == TUBELET_NV12) {
                view.strides[1] = width;
                view.planes[1] = pixels.data() + width * height;
            }
            return view;
        }
    };

    std::vector<Picture> pictures;
};
