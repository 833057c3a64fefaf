// Tracks a video file in clip mode, and writes a MOTChallenge result file.
//
//     track_video bundle/ street.mp4 tracks.txt
#include <fstream>
#include <iomanip>
#include <iostream>
#include <opencv2/videoio.hpp>
#include <tubelet.hpp>

// MOTChallenge counts frames and pixels from 1.
static void write_finished(tubelet::Stream& stream, std::ostream& out) {
    while (const auto frame = stream.read()) {
        for (const tubelet::Object& object : frame->objects) {
            const auto [x0, y0, x1, y1] = object.box;
            out << frame->index + 1 << ',' << object.id << ',' << std::fixed << std::setprecision(2) << x0 + 1
                << ',' << y0 + 1 << ',' << x1 - x0 << ',' << y1 - y0 << ',' << std::setprecision(4)
                << object.score << ",-1,-1,-1\n";
        }
    }
}

int main(int argc, char** argv) try {
    if (argc != 4) throw std::runtime_error("usage: track_video BUNDLE VIDEO TRACKS.txt");
    cv::VideoCapture video(argv[2]);
    if (!video.isOpened()) throw std::runtime_error(std::string(argv[2]) + ": OpenCV cannot open it");
    const double rate = video.get(cv::CAP_PROP_FPS);

    const tubelet::Engine engine(argv[1]);
    tubelet::StreamOptions options;
    options.mode = TUBELET_CLIP;
    tubelet::Stream stream = engine.stream(options);

    std::ofstream out(argv[3]);
    cv::Mat picture, next;  // a failed read empties `next`, so the last picture lasts until the flush
    for (long index = 0; out && video.read(next); ++index) {
        cv::swap(picture, next);
        tubelet::Image image;
        image.format = TUBELET_BGR;
        image.width = picture.cols;
        image.height = picture.rows;
        image.planes[0] = picture.data;
        image.strides[0] = picture.step;
        image.lasting = 1;
        if (rate > 0) image.time = index / rate;
        stream.push(image);
        write_finished(stream, out);
    }
    stream.flush();
    write_finished(stream, out);
    if (!out.flush()) throw std::runtime_error(std::string(argv[3]) + ": cannot be written");
} catch (const std::exception& error) {
    std::cerr << "track_video: " << error.what() << "\n";
    return 1;
}
