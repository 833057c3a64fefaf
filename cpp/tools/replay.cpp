// Plays a recording through the library, and prints each finished frame as a line of JSON.
//
//   streams=N       on N threads at once, stream i starting at frame i; with together=0, one after another
//   passes=N        plays it N times, with a flush after each; reset=N first pushes N frames and resets
//   interrupt=I,J   interrupts after these frames
//   late=1          gives detections only when they are asked for; postpone=I,J has none for these frames
//   pad=N           adds N bytes to each row
//   lasting=1       keeps each frame's pixels until the next push, and says so
//   rate=R          gives each frame a time
#include <algorithm>
#include <future>
#include <iostream>

#include "recording.hpp"

namespace {

constexpr uint64_t FIRST_TAG = uint64_t{1} << 63;

// Each plane gets a block of its own that ends with its last pixel and is freed as soon as tubelet.h allows,
// so that AddressSanitizer sees any read beyond the plane or too late. Returns the blocks that must last.
using Planes = std::array<std::vector<uint8_t>, 2>;

Planes push(tubelet::Stream& stream, const Recording::Picture& picture, size_t index,
            const Settings& settings) {
    tubelet::Image image = picture.image();
    Planes planes;
    for (size_t plane = 0; plane < 2 && image.planes[plane]; ++plane) {
        const size_t row = image.strides[plane], rows = image.height >> plane;
        const size_t stride = row + settings.number("pad") * (plane + 1);
        planes[plane].resize((rows - 1) * stride + row);
        for (size_t y = 0; y < rows; ++y)
            std::copy_n(image.planes[plane] + y * row, row, &planes[plane][y * stride]);
        image.planes[plane] = planes[plane].data();
        image.strides[plane] = stride;
    }
    if (settings.number("rate")) image.time = 100 + index / settings.number("rate");
    image.tag = FIRST_TAG + index;
    image.lasting = settings.number("lasting");
    settings.number("late") || settings.number("detector") ? stream.push(image)
                                                           : stream.push(image, picture.detections);
    return image.lasting ? std::move(planes) : Planes();
}

void print(std::ostream& out, const tubelet::Frame& frame) {
    out << "{\"index\":" << frame.index << ",\"time\":" << frame.time << ",\"tag\":" << frame.tag - FIRST_TAG
        << ",\"keyframe\":" << frame.keyframe << ",\"crowded\":" << frame.crowded << ",\"objects\":[";
    for (const tubelet::Object& object : frame.objects) {
        out << (&object == frame.objects.data() ? "[" : ",[") << object.id << "," << object.class_id << ","
            << object.score;
        for (const float corner : object.box) out << "," << corner;
        out << "," << object.detected << "," << object.detection_index << "]";
    }
    out << "],\"ended_ids\":[";
    for (const int64_t& id : frame.ended_ids) out << (&id == frame.ended_ids.data() ? "" : ",") << id;
    out << "]}\n";
}

std::string play(const tubelet::Engine& engine, const Recording& recording, const Settings& settings,
                 size_t first) {
    tubelet::Stream stream = settings.stream(engine);
    std::ostringstream out;
    out.precision(17);
    const auto answer = [&](size_t newest) {
        if (!stream.needs_detections()) return;
        if (settings.lists("postpone", newest)) return stream.postpone();
        stream.give(recording.pictures[newest].detections);
    };
    for (size_t i = 0; i < settings.number("reset"); ++i) {
        push(stream, recording.pictures.at(i), i, settings);
        answer(i);
    }
    stream.reset();
    for (int pass = 0; pass < settings.number("passes", 1); ++pass) {
        for (size_t i = first; i < recording.pictures.size(); ++i) {
            const Planes planes = push(stream, recording.pictures[i], i, settings);
            answer(i);
            if (settings.lists("interrupt", i)) stream.interrupt(), answer(i);
            while (const auto frame = stream.read()) print(out, *frame);
            if (i + 1 == recording.pictures.size()) stream.flush(), answer(i);
        }
    }
    while (const auto frame = stream.read()) print(out, *frame);
    return out.str();
}

}  // namespace

int main(int argc, char** argv) try {
    const Settings settings(argc, argv);
    const Recording recording(settings.text("recording"));
    const tubelet::Engine engine = settings.engine();
    const auto policy = settings.number("together", 1) ? std::launch::async : std::launch::deferred;
    std::vector<std::future<std::string>> streams;
    for (size_t i = 0; i < settings.number("streams", 1); ++i) {
        streams.push_back(std::async(policy, [&, i] { return play(engine, recording, settings, i); }));
    }
    for (auto& stream : streams) std::cout << stream.get();
} catch (const tubelet::Error& error) {
    std::cerr << "status " << error.status << ": " << error.what() << "\n";
    return 2;
}
