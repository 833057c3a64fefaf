// tubelet.models.resize.Resize. One thread an output pixel; each frame has its own address and strides.
#include "common.cuh"

constexpr int MOST_FRAMES = 32;

enum Format { RGB, BGR, GREY, NV12 };

struct Frame {
    const unsigned char* bytes;
    long long row, column, channel;  // strides
    int height, width;
};

struct ResizeArguments {
    float* pixels;  // (B, 3, height, width)
    int height, width;
    float gain[3], bias[3];
    Frame frames[MOST_FRAMES];
};

// The two bytes that a pixel reads along one axis, and the weight of the second.
struct Between {
    long long first, second;
    float share;

    __device__ Between(int to, int size, int source, long long stride) {
        const float at = fmaxf(fmaf(float(source) / float(size), to + 0.5f, -0.5f), 0.0f);
        const int cell = min(int(at), source - 1);
        first = cell * stride;
        second = min(cell + 1, source - 1) * stride;
        share = at - cell;
    }
};

__device__ inline float blend(float from, float to, float share) { return fmaf(to - from, share, from); }

__device__ inline float sample(const unsigned char* __restrict__ plane, const Between y, const Between x) {
    return blend(blend(plane[y.first + x.first], plane[y.first + x.second], x.share),
                 blend(plane[y.second + x.first], plane[y.second + x.second], x.share), y.share);
}

template <Format format>
__device__ inline void resize(const ResizeArguments& a) {
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x, area = a.height * a.width;
    if (pixel >= area) return;
    const Frame frame = a.frames[blockIdx.y];
    const int row = pixel / a.width, column = pixel % a.width;
    const Between y(row, a.height, frame.height, frame.row), x(column, a.width, frame.width, frame.column);
    float rgb[3];
    if (format == NV12) {
        const Between down(row, a.height, frame.height / 2, frame.row);
        const Between across(column, a.width, frame.width / 2, frame.column * 2);
        const unsigned char* chroma = frame.bytes + frame.height * frame.row;
        const float luma = (sample(frame.bytes, y, x) - 16) * 1.164383f;
        const float u = sample(chroma, down, across) - 128, v = sample(chroma + frame.column, down, across) - 128;
        rgb[0] = luma + 1.596027f * v;
        rgb[1] = luma - 0.391762f * u - 0.812968f * v;
        rgb[2] = luma + 2.017232f * u;
#pragma unroll
        for (int c = 0; c < 3; ++c) rgb[c] = fminf(fmaxf(rgb[c], 0.0f), 255.0f);
    } else {
#pragma unroll
        for (int c = 0; c < 3; ++c)
            rgb[c] = sample(frame.bytes + (format == RGB ? c : format == BGR ? 2 - c : 0) * frame.channel, y, x);
    }
#pragma unroll
    for (int c = 0; c < 3; ++c) a.pixels[(blockIdx.y * 3ll + c) * area + pixel] = fmaf(rgb[c], a.gain[c], a.bias[c]);
}

KERNEL(resize_rgb, 256, ResizeArguments) { resize<RGB>(a); }
KERNEL(resize_bgr, 256, ResizeArguments) { resize<BGR>(a); }
KERNEL(resize_grey, 256, ResizeArguments) { resize<GREY>(a); }
KERNEL(resize_nv12, 256, ResizeArguments) { resize<NV12>(a); }
