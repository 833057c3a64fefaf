/* Tubelet's C interface: find and follow objects in video.
 *
 *     tubelet_engine_create("bundle", NULL, &engine);       a folder from `tubelet export`
 *     tubelet_stream_create(engine, NULL, &stream);
 *     for each picture:
 *         tubelet_stream_push(stream, &image, NULL);
 *         while (tubelet_stream_read(stream, &frame) == TUBELET_OK && frame) ...
 *     tubelet_stream_flush(stream);                         then read again
 *     tubelet_stream_free(stream);
 *     tubelet_engine_free(engine);
 *
 * Threads.  Any number of threads may share an engine. A stream belongs to one thread at a time.
 *
 * Ownership.  What you pass in is read during the call and never after it, unless you mark an image as
 * `lasting`. A frame from tubelet_stream_read belongs to its stream, arrays included, until the next
 * tubelet_stream_read or tubelet_stream_free on that stream. Labels belong to the engine. Streams keep the
 * weights alive, so free the handles in any order.
 *
 * Errors.  A negative status is an error, and tubelet_last_error describes it. No exception leaves the
 * library. After TUBELET_ERROR_ARGUMENT or TUBELET_ERROR_ORDER the stream is as it was. After any other
 * error, reset it.
 *
 * Structs.  Start each from its _INIT macro, which sets `size` and the defaults. Later versions add fields at
 * the end only, and give a program built with an earlier header the defaults for them. Strings and paths are
 * UTF-8. Boxes are corners (x0, y0, x1, y1) in pixels of the whole frame.
 */
#ifndef TUBELET_H
#define TUBELET_H

#include <float.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tubelet_engine tubelet_engine; /* the weights */
typedef struct tubelet_stream tubelet_stream; /* one video's state */

typedef enum tubelet_status {
    TUBELET_OK = 0,
    TUBELET_NEEDS_DETECTIONS = 1, /* not an error: see tubelet_stream_give */
    TUBELET_ERROR_ARGUMENT = -1,
    TUBELET_ERROR_ORDER = -2,    /* the stream is not ready for this call */
    TUBELET_ERROR_BUNDLE = -3,   /* missing, damaged, or newer than the library */
    TUBELET_ERROR_PROVIDER = -4, /* the provider that you named cannot run here */
    TUBELET_ERROR_RUNTIME = -5,  /* a graph failed */
    TUBELET_ERROR_MEMORY = -6
} tubelet_status;

enum tubelet_provider { TUBELET_CPU, TUBELET_CUDA, TUBELET_TENSORRT };
enum tubelet_precision { TUBELET_AUTO_PRECISION, TUBELET_FP32, TUBELET_FP16, TUBELET_INT8 };

/* Live mode answers each frame at once. Clip mode answers late, and is more accurate. */
enum tubelet_mode { TUBELET_LIVE, TUBELET_CLIP };

/* Eight bits a sample. NV12 is BT.601 with limited range, and its sides are even. */
enum tubelet_format { TUBELET_RGB, TUBELET_BGR, TUBELET_GREY, TUBELET_NV12 };

#define TUBELET_NO_TIME (-DBL_MAX) /* a thirtieth of a second after the last frame */
#define TUBELET_DEFAULT (-1.0f)    /* an option's value is the bundle's */
#define TUBELET_DEFAULT_SCORE TUBELET_DEFAULT

typedef struct tubelet_engine_options {
    size_t size;
    int32_t provider;       /* a tubelet_provider; it never falls back to another */
    int32_t precision;      /* a tubelet_precision */
    int32_t threads;        /* for the dense stages; 0 takes every core that the process may use */
    int32_t device;         /* which GPU */
    const char* plan_cache; /* a folder where TensorRT keeps its plans; NULL builds them in every process */
} tubelet_engine_options;
#define TUBELET_ENGINE_OPTIONS_INIT \
    {sizeof(tubelet_engine_options), TUBELET_CPU, TUBELET_AUTO_PRECISION, 0, 0, NULL}

typedef struct tubelet_polygon {
    const float* points; /* (count, 2): x and y in pixels */
    size_t count;        /* from 3 to 64 */
} tubelet_polygon;

typedef struct tubelet_stream_options {
    size_t size;
    int32_t mode;    /* a tubelet_mode */
    int32_t every;   /* frames 0, N, 2N... are keyframes, N up to 100; 0 decides as it goes */
    float budget;    /* the largest share of keyframes under `every` 0, from 0.02 to 1; 0 sets no cap */
    float min_score; /* needed to start a track; weaker detections still continue one */
    const char* const* classes;    /* the labels to report */
    size_t class_count;            /* 0 reports all */
    int32_t detector;              /* 0 if you give all the detections, so that none is loaded */
    const tubelet_polygon* ignore; /* detections whose centres lie in one of these are dropped */
    size_t ignore_count;           /* up to 32 */
    int32_t roi[4];   /* corners of the part of each frame to look at; zeros take the whole frame */
    float effort;     /* scales the rates of keyframes and steps, from 0.25 to 4; more is more accurate */
    float max_age;    /* seconds for which a lost object can be found again under its id */
    float min_length; /* seconds for which an object must have been detected before it gets an id */
} tubelet_stream_options;
#define TUBELET_STREAM_OPTIONS_INIT  \
    {sizeof(tubelet_stream_options), \
     TUBELET_LIVE,                   \
     0,                              \
     0,                              \
     TUBELET_DEFAULT,                \
     NULL,                           \
     0,                              \
     1,                              \
     NULL,                           \
     0,                              \
     {0, 0, 0, 0},                   \
     TUBELET_DEFAULT,                \
     TUBELET_DEFAULT,                \
     TUBELET_DEFAULT}

typedef struct tubelet_image {
    size_t size;
    int32_t format;           /* a tubelet_format */
    int32_t width, height;    /* from 1 to 8192; they may change from frame to frame, as may the format */
    const uint8_t* planes[2]; /* in host memory; the second is NV12's interleaved U and V */
    size_t strides[2];        /* bytes from one row to the next */
    double time;              /* seconds from any start, no earlier than the last frame's */
    uint64_t tag;             /* yours: it comes back with the finished frame */
    /* A flush or an interrupt in clip mode reads the frame pushed last, so clip mode copies most frames. Set
     * this to 1 to spare that copy, if the frame pushed last is always intact when you make those two calls.
     * No other call reads it after the push. */
    int32_t lasting;
} tubelet_image;
#define TUBELET_IMAGE_INIT \
    {sizeof(tubelet_image), TUBELET_RGB, 0, 0, {NULL, NULL}, {0, 0}, TUBELET_NO_TIME, 0, 0}

typedef struct tubelet_detections {
    size_t size;
    size_t count;             /* up to 100,000; with 0 the arrays may be NULL */
    const float* boxes;       /* (count, 4) */
    const float* scores;      /* from 0 to 1 */
    const int64_t* class_ids; /* as in tubelet_engine_label */
} tubelet_detections;
#define TUBELET_DETECTIONS_INIT {sizeof(tubelet_detections), 0, NULL, NULL, NULL}

typedef struct tubelet_frame {
    size_t size;   /* set by the library */
    int64_t index; /* counted from 0 */
    double time;   /* seconds from the first frame */
    uint64_t tag;
    int32_t keyframe;
    int32_t
        crowded; /* the last keyframe had more tracks than the bundle holds, so the weakest are left out */
    size_t count;
    const float* boxes;       /* (count, 4) */
    const int64_t* ids;       /* from 1, ascending */
    const int64_t* class_ids; /* -1 in a stream from tubelet_stream_follow */
    const float* scores;
    size_t ended_count;
    const int64_t* ended_ids; /* tracks that no later frame will show */
    const uint8_t* detected;  /* (count): 1 if the detector found it on this frame, 0 if it was propagated */
    /* (count): where `detected`, its place among the detections that you gave for this frame; else -1 */
    const int64_t* detection_indices;
} tubelet_frame;

const char* tubelet_version(void);

/* The message of this thread's last error, valid until its next one. Never NULL. */
const char* tubelet_last_error(void);

/* `options` may be NULL for the defaults. On an error, a function that makes a handle sets it to NULL. */
tubelet_status tubelet_engine_create(const char* bundle, const tubelet_engine_options* options,
                                     tubelet_engine** engine);
void tubelet_engine_free(tubelet_engine* engine);

/* A class's name, or NULL if there is no such class. Class ids count from 0. */
const char* tubelet_engine_label(const tubelet_engine* engine, int64_t class_id);

tubelet_status tubelet_stream_create(const tubelet_engine* engine, const tubelet_stream_options* options,
                                     tubelet_stream** stream);

/* A live stream that follows objects of any kind with no detector, under ids 1, 2, 3...
 * boxes: (count, 4), in the first frame that is pushed. */
tubelet_status tubelet_stream_follow(const tubelet_engine* engine, const float* boxes, size_t count,
                                     tubelet_stream** stream);
void tubelet_stream_free(tubelet_stream* stream);

/* Take the next frame. `detections` may be NULL; if not, they replace the detector's should this be a
 * keyframe. */
tubelet_status tubelet_stream_push(tubelet_stream* stream, const tubelet_image* image,
                                   const tubelet_detections* detections);

/* In a stream with no detector, a push without detections stops at a keyframe and returns
 * TUBELET_NEEDS_DETECTIONS. So may a flush or an interrupt in clip mode, which makes the last frame a
 * keyframe. Run your detector on the frame pushed last, and give its detections to finish that call. Until
 * then, push, flush and interrupt are refused.
 *
 * NULL finishes the call with no keyframe, and the next push asks again. After 100 frames of that, the stream
 * takes it that nothing was found. */
tubelet_status tubelet_stream_give(tubelet_stream* stream, const tubelet_detections* detections);

/* 1 while the stream waits for tubelet_stream_give, and otherwise 0. */
int32_t tubelet_stream_needs_detections(const tubelet_stream* stream);

/* The oldest finished frame, or NULL when there is none. Frames are kept until they are read. */
tubelet_status tubelet_stream_read(tubelet_stream* stream, const tubelet_frame** frame);

/* End the video: finish the frames still held. Ids and frame numbers start again at the next push. */
tubelet_status tubelet_stream_flush(tubelet_stream* stream);

/* After a long gap: finish the frames still held and end every track. Ids and frame numbers go on. It does
 * nothing to a stream from tubelet_stream_follow, whose tracks could not start again. */
tubelet_status tubelet_stream_interrupt(tubelet_stream* stream);

/* Forget everything, frames not yet read too. Ids and frame numbers start again. */
tubelet_status tubelet_stream_reset(tubelet_stream* stream);

/* The time that the stream has spent inside ONNX Runtime's runs since it was made. */
double tubelet_stream_graph_seconds(const tubelet_stream* stream);

#ifdef __cplusplus
}
#endif

#endif
