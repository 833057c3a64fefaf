/* Misuses the C interface, as C99. Each mistake must give its status and a message, and harm nothing. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tubelet.h>

static int checks, failures;

static void record(int holds, int line) {
    ++checks;
    if (!holds) failures += fprintf(stderr, "line %d; last error: %s\n", line, tubelet_last_error()) > 0;
}

#define EXPECT(condition) record((condition), __LINE__)
#define WORKS(call) EXPECT((call) == TUBELET_OK)
#define FAILS(call, status, words) EXPECT((call) == (status) && strstr(tubelet_last_error(), words))
#define REFUSED(call, words) FAILS(call, TUBELET_ERROR_ARGUMENT, words)

/* Sets one field of a copy of `good`, named `bad`, for the call. */
#define REFUSED_WITH(change, call, words) (bad = good, bad.change, REFUSED(call, words))

static const uint8_t PIXELS[64 * 48 * 3];
static const float BOX[] = {8, 8, 30, 40}, SCORE[] = {0.99f};
static const int64_t CLASS[] = {0};
static const tubelet_image IMAGE = {sizeof IMAGE, TUBELET_RGB,     64, 48, {PIXELS, NULL},
                                    {64 * 3, 0},  TUBELET_NO_TIME, 0,  0};
static const tubelet_detections FOUND = {sizeof FOUND, 1, BOX, SCORE, CLASS};

static tubelet_stream* open_stream(const tubelet_engine* engine, int32_t mode, int32_t every) {
    tubelet_stream_options options = TUBELET_STREAM_OPTIONS_INIT;
    tubelet_stream* stream;
    options.mode = mode;
    options.every = every;
    options.detector = 0;
    WORKS(tubelet_stream_create(engine, &options, &stream));
    return stream;
}

static int read_all(tubelet_stream* stream) {
    const tubelet_frame* frame;
    int count = 0;
    while (tubelet_stream_read(stream, &frame) == TUBELET_OK && frame) ++count;
    return count;
}

static void null_handles(const char* bundle, tubelet_engine* engine) {
    tubelet_engine* other = engine;
    tubelet_stream *stream = open_stream(engine, TUBELET_LIVE, 0), *made = stream;
    const tubelet_frame* frame;
    REFUSED(tubelet_engine_create(NULL, NULL, &other), "bundle: is NULL");
    REFUSED(tubelet_engine_create(bundle, NULL, NULL), "engine: is NULL");
    REFUSED(tubelet_stream_create(NULL, NULL, &made), "engine: is NULL");
    EXPECT(!other && !made);
    REFUSED(tubelet_stream_create(engine, NULL, NULL), "stream: is NULL");
    REFUSED(tubelet_stream_follow(NULL, BOX, 1, &made), "engine: is NULL");
    REFUSED(tubelet_stream_follow(engine, BOX, 1, NULL), "stream: is NULL");
    REFUSED(tubelet_stream_push(stream, NULL, NULL), "image: is NULL");
    REFUSED(tubelet_stream_push(NULL, &IMAGE, NULL), "stream: is NULL");
    REFUSED(tubelet_stream_give(NULL, &FOUND), "stream: is NULL");
    REFUSED(tubelet_stream_read(stream, NULL), "frame: is NULL");
    REFUSED(tubelet_stream_read(NULL, &frame), "stream: is NULL");
    REFUSED(tubelet_stream_flush(NULL), "stream: is NULL");
    REFUSED(tubelet_stream_interrupt(NULL), "stream: is NULL");
    REFUSED(tubelet_stream_reset(NULL), "stream: is NULL");
    EXPECT(!tubelet_stream_needs_detections(NULL) && tubelet_stream_graph_seconds(NULL) == 0);
    EXPECT(!tubelet_engine_label(NULL, 0) && !tubelet_engine_label(engine, -1) &&
           !tubelet_engine_label(engine, 9999));
    EXPECT(strcmp(tubelet_engine_label(engine, 0), "person") == 0);
    tubelet_engine_free(NULL);
    tubelet_stream_free(NULL);
    tubelet_stream_free(stream);
}

static void engine_options(const char* bundle) {
    tubelet_engine_options good = TUBELET_ENGINE_OPTIONS_INIT, bad;
    tubelet_engine* engine;
#define CREATE tubelet_engine_create(bundle, &bad, &engine)
    REFUSED_WITH(size = 0, CREATE, "size field is 0");
    REFUSED_WITH(size += 8, CREATE, "no newer than the library");
    REFUSED_WITH(provider = 3, CREATE, "provider 3: unknown");
    REFUSED_WITH(precision = -1, CREATE, "precision -1: unknown");
    REFUSED_WITH(precision = TUBELET_FP16, CREATE, "not offered by the cpu provider");
    REFUSED_WITH(threads = -1, CREATE, "threads -1");
    REFUSED_WITH(threads = INT32_MAX, CREATE, "threads 2147483647");
    REFUSED_WITH(device = -1, CREATE, "device -1");
#undef CREATE
    FAILS(tubelet_engine_create("", NULL, &engine), TUBELET_ERROR_BUNDLE, "not a bundle");
}

static void stream_options(const tubelet_engine* engine) {
    const char *unknown[] = {"unicorn"}, *missing[] = {NULL};
    tubelet_stream_options good = TUBELET_STREAM_OPTIONS_INIT, bad = good;
    tubelet_stream* stream;
#define CREATE tubelet_stream_create(engine, &bad, &stream)
    FAILS(CREATE, TUBELET_ERROR_BUNDLE, "holds no detector.safetensors");
    REFUSED_WITH(size = SIZE_MAX, CREATE, "size field");
    REFUSED_WITH(mode = 2, CREATE, "mode 2: unknown");
    REFUSED_WITH(every = -1, CREATE, "every -1");
    REFUSED_WITH(every = 101, CREATE, "every 101");
    REFUSED_WITH(size = 16, CREATE, "size field is 16");
    REFUSED_WITH(size -= 1, CREATE, "size field");
    REFUSED_WITH(effort = 0, CREATE, "effort 0: choose a number from 0.25 to 4");
    REFUSED_WITH(max_age = -2, CREATE, "max_age -2");
    REFUSED_WITH(min_length = INFINITY, CREATE, "min_length inf");
    REFUSED_WITH(roi[0] = 9, CREATE, "roi 9,0,0,0: has no area");
    REFUSED_WITH(budget = 0.01f, CREATE, "budget 0.01");
    REFUSED_WITH(budget = NAN, CREATE, "budget nan");
    REFUSED_WITH(min_score = 90, CREATE, "min_score 90");
    REFUSED_WITH(class_count = 1, CREATE, "classes: is NULL");
    REFUSED_WITH(class_count = SIZE_MAX, CREATE, "too many");
    good.class_count = 1;
    REFUSED_WITH(classes = unknown, CREATE, "'unicorn': unknown; choose from person, ");
    REFUSED_WITH(classes = missing, CREATE, "a name in classes: is NULL");
#undef CREATE
}

static void regions(const tubelet_engine* engine) {
    const float triangle[] = {0, 0, 9, 0, 9, 9}, tiny[] = {0, 0, 0.5f, 0, 1, 1}, nan[] = {0, 0, 9, 0, NAN, 9};
    tubelet_polygon good = {triangle, 3}, bad = good;
    tubelet_stream_options options = TUBELET_STREAM_OPTIONS_INIT;
    tubelet_stream* stream;
    options.detector = 0;
    options.ignore_count = 1;
#define CREATE tubelet_stream_create(engine, &options, &stream)
    REFUSED(CREATE, "ignore: is NULL");
    options.ignore = &bad;
    REFUSED_WITH(count = 2, CREATE, "has 2 points");
    REFUSED_WITH(count = SIZE_MAX, CREATE, "give from 3 to 64");
    REFUSED_WITH(points = NULL, CREATE, "points: is NULL");
    REFUSED_WITH(points = tiny, CREATE, "give pixels, not fractions");
    REFUSED_WITH(points = nan, CREATE, "finite points");
    options.ignore_count = 33;
    REFUSED(CREATE, "up to 32 polygons");
    options.ignore_count = 0;
    options.roi[0] = 50, options.roi[1] = INT32_MIN, options.roi[2] = options.roi[3] = INT32_MAX;
    WORKS(CREATE);
#undef CREATE
    REFUSED(tubelet_stream_push(stream, &IMAGE, &FOUND), "16 pixels each way of the frame, which is 64x48");
    tubelet_stream_free(stream);
}

/* In a still scene, most frames run no graph at all. */
static void frames_that_are_not_wanted(const tubelet_engine* engine) {
    tubelet_stream* stream = open_stream(engine, TUBELET_CLIP, 0);
    int idle = 0;
    for (int index = 0; index < 60; ++index) {
        const double before = tubelet_stream_graph_seconds(stream);
        if (tubelet_stream_push(stream, &IMAGE, &FOUND) != TUBELET_OK) break;
        idle += tubelet_stream_graph_seconds(stream) == before;
    }
    EXPECT(idle > 30);
    WORKS(tubelet_stream_flush(stream));
    EXPECT(read_all(stream) == 60);
    tubelet_stream_free(stream);
}

static void images(const tubelet_engine* engine) {
    tubelet_stream* stream = open_stream(engine, TUBELET_LIVE, 0);
    tubelet_image good = IMAGE, bad;
    const tubelet_frame* frame;
    good.time = 5;
    WORKS(tubelet_stream_push(stream, &good, &FOUND));
#define PUSH tubelet_stream_push(stream, &bad, &FOUND)
    REFUSED_WITH(size = 0, PUSH, "size field is 0");
    REFUSED_WITH(format = 4, PUSH, "format 4: unknown");
    REFUSED_WITH(width = 0, PUSH, "is 0x48");
    REFUSED_WITH(height = -48, PUSH, "is 64x-48");
    REFUSED_WITH(width = INT32_MAX, PUSH, "from 1 to 8192");
    REFUSED_WITH(planes[0] = NULL, PUSH, "planes[0]: is NULL");
    REFUSED_WITH(strides[0] = 64 * 3 - 1, PUSH, "strides[0] is 191; it must be from 192");
    REFUSED_WITH(strides[0] = (size_t)-192, PUSH, "strides[0]");
    REFUSED_WITH(time = 4, PUSH, "no earlier than the last frame's");
    REFUSED_WITH(time = NAN, PUSH, "time nan");
    REFUSED_WITH(time = INFINITY, PUSH, "time inf");
    good.format = TUBELET_NV12;
    good.strides[0] = good.strides[1] = 64;
    good.planes[1] = PIXELS + 64 * 48;
    REFUSED_WITH(height = 47, PUSH, "needs even sides");
    REFUSED_WITH(planes[1] = NULL, PUSH, "planes[1]: is NULL");
    REFUSED_WITH(strides[1] = 32, PUSH, "strides[1] is 32");
#undef PUSH
    WORKS(tubelet_stream_push(stream, &good, &FOUND));
    good = IMAGE;
    good.width = good.height = 1;
    WORKS(tubelet_stream_push(stream, &good, &FOUND));
    for (int64_t index = 0; index < 3; ++index) { /* what was refused left no trace */
        EXPECT(tubelet_stream_read(stream, &frame) == TUBELET_OK && frame && frame->index == index);
    }
    EXPECT(read_all(stream) == 0);
    tubelet_stream_free(stream);
}

static void detections(const tubelet_engine* engine) {
    const float endless[] = {0, 0, INFINITY, 1}, fractions[] = {0.1f, 0.1f, 0.5f, 0.5f};
    const float percent[] = {99}, nan[] = {NAN}, rounded[] = {1.0001f};
    const int64_t negative[] = {-1}, large[] = {9999};
    tubelet_stream* stream = open_stream(engine, TUBELET_LIVE, 0);
    tubelet_detections good = FOUND, bad, none = TUBELET_DETECTIONS_INIT;
#define PUSH tubelet_stream_push(stream, &IMAGE, &bad)
    REFUSED_WITH(size = 1, PUSH, "size field is 1");
    REFUSED_WITH(count = SIZE_MAX, PUSH, "give at most");
    REFUSED_WITH(boxes = NULL, PUSH, "is NULL");
    REFUSED_WITH(scores = NULL, PUSH, "is NULL");
    REFUSED_WITH(class_ids = NULL, PUSH, "is NULL");
    REFUSED_WITH(boxes = endless, PUSH, "finite corners");
    REFUSED_WITH(boxes = fractions, PUSH, "give pixels, not fractions");
    REFUSED_WITH(scores = percent, PUSH, "scores from 0 to 1");
    REFUSED_WITH(scores = nan, PUSH, "scores from 0 to 1");
    REFUSED_WITH(class_ids = negative, PUSH, "class_ids from 0 to");
    REFUSED_WITH(class_ids = large, PUSH, "class_ids from 0 to");
#undef PUSH
    WORKS(tubelet_stream_push(stream, &IMAGE, &none));
    good.scores = rounded;
    WORKS(tubelet_stream_push(stream, &IMAGE, &good));
    EXPECT(read_all(stream) == 2);
    tubelet_stream_free(stream);
}

static void following(const tubelet_engine* engine) {
    const float flat[] = {8, 8, 8, 40}, nan[] = {8, 8, NAN, 40}, away[] = {70, 8, 90, 40},
                tiny[] = {0, 0, 1, 1};
    tubelet_stream* stream;
    REFUSED(tubelet_stream_follow(engine, NULL, 1, &stream), "boxes: is NULL");
    REFUSED(tubelet_stream_follow(engine, BOX, 0, &stream), "there are 0");
    REFUSED(tubelet_stream_follow(engine, BOX, SIZE_MAX, &stream), "a stream follows from 1 to");
    REFUSED(tubelet_stream_follow(engine, flat, 1, &stream), "box 8,8,8,40: has no area");
    REFUSED(tubelet_stream_follow(engine, nan, 1, &stream), "finite corners");
    WORKS(tubelet_stream_follow(engine, away, 1, &stream));
    REFUSED(tubelet_stream_push(stream, &IMAGE, NULL), "lies outside the frame, which is 64x48");
    tubelet_stream_free(stream);
    WORKS(tubelet_stream_follow(engine, tiny, 1, &stream));
    REFUSED(tubelet_stream_push(stream, &IMAGE, NULL), "under a pixel");
    tubelet_stream_free(stream);
}

static void order_of_calls(tubelet_stream* clip) {
    const tubelet_detections unset = {0};
    WORKS(tubelet_stream_interrupt(clip));
    WORKS(tubelet_stream_flush(clip));
    FAILS(tubelet_stream_give(clip, &FOUND), TUBELET_ERROR_ORDER, "no frame waits");
    EXPECT(tubelet_stream_push(clip, &IMAGE, NULL) == TUBELET_NEEDS_DETECTIONS);
    FAILS(tubelet_stream_push(clip, &IMAGE, &FOUND), TUBELET_ERROR_ORDER, "give its detections first");
    FAILS(tubelet_stream_flush(clip), TUBELET_ERROR_ORDER, "give its detections first");
    FAILS(tubelet_stream_interrupt(clip), TUBELET_ERROR_ORDER, "give its detections first");
    REFUSED(tubelet_stream_give(clip, &unset), "size field is 0");
    EXPECT(tubelet_stream_needs_detections(clip));
    WORKS(tubelet_stream_give(clip, &FOUND));
    WORKS(tubelet_stream_push(clip, &IMAGE, NULL));
    EXPECT(tubelet_stream_flush(clip) == TUBELET_NEEDS_DETECTIONS);
    WORKS(tubelet_stream_give(clip, &FOUND));
    EXPECT(read_all(clip) == 2);
    for (int index = 0; index < 3; ++index) { /* a video with no keyframe at all */
        EXPECT(tubelet_stream_push(clip, &IMAGE, NULL) == TUBELET_NEEDS_DETECTIONS);
        WORKS(tubelet_stream_give(clip, NULL));
    }
    WORKS(tubelet_stream_flush(clip));
    EXPECT(read_all(clip) == 3);
    EXPECT(tubelet_stream_push(clip, &IMAGE, NULL) == TUBELET_NEEDS_DETECTIONS);
    WORKS(tubelet_stream_reset(clip));
    EXPECT(!tubelet_stream_needs_detections(clip) && read_all(clip) == 0);
}

/* In this bundle, the live programs for grey frames are wired wrongly. */
static void after_a_failed_run(const char* miswired) {
    tubelet_engine* engine;
    tubelet_image grey = IMAGE;
    grey.format = TUBELET_GREY;
    WORKS(tubelet_engine_create(miswired, NULL, &engine));
    tubelet_stream* stream = open_stream(engine, TUBELET_LIVE, 0);
    FAILS(tubelet_stream_push(stream, &grey, &FOUND), TUBELET_ERROR_RUNTIME, "failed");
    FAILS(tubelet_stream_push(stream, &IMAGE, &FOUND), TUBELET_ERROR_ORDER, "reset the stream");
    WORKS(tubelet_stream_reset(stream));
    WORKS(tubelet_stream_push(stream, &IMAGE, &FOUND));
    tubelet_stream_free(stream);
    tubelet_engine_free(engine);
}

int main(int argc, char** argv) {
    tubelet_engine* engine;
    if (argc != 3 || *tubelet_last_error() || tubelet_engine_create(argv[1], NULL, &engine)) return 1;
    null_handles(argv[1], engine);
    engine_options(argv[1]);
    stream_options(engine);
    regions(engine);
    frames_that_are_not_wanted(engine);
    images(engine);
    detections(engine);
    following(engine);
    tubelet_stream* clip = open_stream(engine, TUBELET_CLIP, 8);
    tubelet_engine_free(engine); /* its stream lives on */
    order_of_calls(clip);
    tubelet_stream_free(clip);
    after_a_failed_run(argv[2]);
    printf("%s %d\n", tubelet_version(), checks);
    return failures != 0;
}
