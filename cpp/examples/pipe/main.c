/* Tracks raw RGB frames from a pipe, and prints a line for each object: frame, id, label, score, box.
 *
 *     ffmpeg -i street.mp4 -f rawvideo -pix_fmt rgb24 - | track_pipe bundle/ 768 576 10
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tubelet.h>

static void stop(const char* message) {
    fprintf(stderr, "track_pipe: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check(tubelet_status status) {
    if (status != TUBELET_OK) stop(tubelet_last_error());
}

static void print_finished(const tubelet_engine* engine, tubelet_stream* stream) {
    const tubelet_frame* frame;
    while (check(tubelet_stream_read(stream, &frame)), frame) {
        for (size_t i = 0; i < frame->count; ++i) {
            const float* box = frame->boxes + 4 * i;
            printf("%" PRId64 ",%" PRId64 ",%s,%.3f,%.1f,%.1f,%.1f,%.1f\n", frame->index, frame->ids[i],
                   tubelet_engine_label(engine, frame->class_ids[i]), frame->scores[i], box[0], box[1],
                   box[2], box[3]);
        }
    }
    fflush(stdout);
}

int main(int argc, char** argv) {
    if (argc != 5) stop("usage: track_pipe BUNDLE WIDTH HEIGHT FRAMES_A_SECOND < rgb24");
    tubelet_image image = TUBELET_IMAGE_INIT;
    image.format = TUBELET_RGB;
    image.width = atoi(argv[2]);
    image.height = atoi(argv[3]);
    const double rate = atof(argv[4]);
    if (image.width < 1 || image.height < 1 || !(rate > 0))
        stop("the width, height and rate must be positive");
    image.strides[0] = (size_t)image.width * 3;
    const size_t bytes = image.strides[0] * (size_t)image.height;
    uint8_t* pixels = malloc(bytes);
    if (!pixels) stop("no memory for a frame of that size");
    image.planes[0] = pixels;

    tubelet_engine* engine;
    tubelet_stream* stream;
    check(tubelet_engine_create(argv[1], NULL, &engine));
    check(tubelet_stream_create(engine, NULL, &stream));
    size_t got;
    for (long index = 0; (got = fread(pixels, 1, bytes, stdin)) == bytes; ++index) {
        image.time = (double)index / rate;
        check(tubelet_stream_push(stream, &image, NULL));
        print_finished(engine, stream);
    }
    check(tubelet_stream_flush(stream));
    print_finished(engine, stream);

    tubelet_stream_free(stream);
    tubelet_engine_free(engine);
    free(pixels);
    if (got || ferror(stdin)) stop("the input ends inside a frame; check the width and height");
    return EXIT_SUCCESS;
}
