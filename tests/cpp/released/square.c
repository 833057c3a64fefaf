/* Tracks a moving square in clip mode, as a program built with the first tubelet.h does. Its structs are
 * smaller than the library's, so AddressSanitizer sees a read beyond them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tubelet.h>

static void finish(tubelet_stream* stream, tubelet_status status, int index) {
    const float box[] = {10 + index, 30, 50 + index, 70}, score = 0.99f;
    const int64_t class_id = 0;
    const tubelet_detections found = {sizeof found, 1, box, &score, &class_id};
    const tubelet_frame* frame;
    if (status == TUBELET_NEEDS_DETECTIONS) status = tubelet_stream_give(stream, &found);
    if (status != TUBELET_OK) fputs(tubelet_last_error(), stderr), exit(1);
    while (tubelet_stream_read(stream, &frame) == TUBELET_OK && frame) {
        for (size_t i = 0; i < frame->count; ++i) {
            const float* corners = frame->boxes + 4 * i;
            printf("%d %d %d %f %f %f %f\n", (int)frame->index, frame->keyframe, (int)frame->ids[i],
                   corners[0], corners[1], corners[2], corners[3]);
        }
    }
}

int main(int argc, char** argv) {
    tubelet_engine_options machine = TUBELET_ENGINE_OPTIONS_INIT;
    tubelet_stream_options options = TUBELET_STREAM_OPTIONS_INIT;
    const size_t used = offsetof(tubelet_stream_options, detector) + sizeof options.detector;
    tubelet_engine* engine;
    tubelet_stream* stream;
    machine.threads = 1;
    options.mode = TUBELET_CLIP;
    options.detector = 0;
    memset((char*)&options + used, 0xff, sizeof options - used); /* padding may hold anything */
    if (argc != 2 || tubelet_engine_create(argv[1], &machine, &engine)) return 1;
    if (tubelet_stream_create(engine, &options, &stream)) return fputs(tubelet_last_error(), stderr), 1;
    for (int index = 0; index < 20; ++index) {
        uint8_t* pixels = memset(malloc(160 * 120), 40, 160 * 120);
        tubelet_image image = TUBELET_IMAGE_INIT;
        for (int y = 30; y < 70; ++y) memset(pixels + 160 * y + 10 + index, 220, 40);
        image.format = TUBELET_GREY;
        image.width = image.strides[0] = 160;
        image.height = 120;
        image.planes[0] = pixels;
        const tubelet_status status = tubelet_stream_push(stream, &image, NULL);
        free(pixels);
        finish(stream, status, index);
    }
    finish(stream, tubelet_stream_flush(stream), 19);
    tubelet_stream_free(stream);
    tubelet_engine_free(engine);
    return 0;
}
