// Plays a recording forwards and backwards for frames=N pushes. After each lap=N of them it prints a line:
// the frames so far, the lap's seconds in all and inside the graphs, the objects it reported, and resident
// bytes.
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "recording.hpp"

namespace {

long resident_bytes() {
    long total = 0, resident = 0;
    std::ifstream("/proc/self/statm") >> total >> resident;
    return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace

int main(int argc, char** argv) try {
    const Settings settings(argc, argv);
    const Recording recording(settings.text("recording"));
    tubelet::Stream stream = settings.stream(settings.engine());
    const size_t frames = settings.number("frames"), lap = settings.number("lap"),
                 count = recording.pictures.size();
    const bool detector = settings.number("detector");
    for (size_t pushed = 0; pushed < frames;) {
        const auto start = std::chrono::steady_clock::now();
        const double before = stream.graph_seconds();
        size_t objects = 0;
        for (size_t i = 0; i < lap; ++i, ++pushed) {
            const size_t turn = pushed % (2 * count);
            const Recording::Picture& picture = recording.pictures[std::min(turn, 2 * count - 1 - turn)];
            tubelet::Image image = picture.image();
            image.lasting = 1;
            detector ? stream.push(image) : stream.push(image, picture.detections);
            while (const auto frame = stream.read()) objects += frame->objects.size();
        }
        const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
        std::cout << pushed << " " << seconds.count() << " " << stream.graph_seconds() - before << " "
                  << objects << " " << resident_bytes() << std::endl;
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 2;
}
