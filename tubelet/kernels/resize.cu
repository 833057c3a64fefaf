// tubelet.models.resize.Resize. One thread an output pixel; each frame has its own address and strides.
#include "common.cuh"

constexpr int MOST_FRAMES = 32;

enum Format { RGB, BGR, GREY, NV12 };

struct Frame {
    const unsigned char* bytes;
    long long row, column, channel;  // strides
    int height, width;
    int rows, columns, top, left;  // of the picture in the output
};

struct ResizeArguments {
    float* pixels;   // (B, 3, height, width)
    float* corners;  // (B, 4) of each picture; or null
    int height, width;
    float gain[3], bias[3], padding[3];  // of red, green and blue
    int blue_first, antialias;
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

// With antialiasing: the bytes under a triangle that is as wide as two output pixels.
struct Under {
    int first, end;
    float centre, reach;
    long long stride;

    __device__ Under(int to, int size, int source, long long stride) : stride(stride) {
        const float scale = float(source) / float(size);
        centre = scale * (to + 0.5f);
        reach = fmaxf(scale, 1.0f);
        first = int(fmaxf(centre - reach + 0.5f, 0.0f));
        end = min(int(centre + reach + 0.5f), source);
    }

    __device__ float weight(int at) const { return fmaxf(1 - fabsf(at + 0.5f - centre) / reach, 0.0f); }
};

__device__ inline float sample(const unsigned char* __restrict__ plane, const Under y, const Under x) {
    float sum = 0, weights = 0;
    for (int row = y.first; row < y.end; ++row)
        for (int column = x.first; column < x.end; ++column) {
            const float weight = y.weight(row) * x.weight(column);
            sum = fmaf(plane[row * y.stride + column * x.stride], weight, sum);
            weights += weight;
        }
    return sum / weights;
}

// row, column: in the picture.
template <Format format, typename Taps>
__device__ inline void colour(const Frame& frame, int row, int column, float* rgb) {
    const Taps y(row, frame.rows, frame.height, frame.row), x(column, frame.columns, frame.width, frame.column);
    if (format == NV12) {
        const Taps down(row, frame.rows, frame.height / 2, frame.row);
        const Taps across(column, frame.columns, frame.width / 2, frame.column * 2);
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
}

template <Format format>
__device__ inline void resize(const ResizeArguments& a) {
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x, area = a.height * a.width;
    if (pixel >= area) return;
    const Frame frame = a.frames[blockIdx.y];
    if (a.corners && pixel == 0) {
        float* corners = a.corners + blockIdx.y * 4;
        corners[0] = frame.left;
        corners[1] = frame.top;
        corners[2] = frame.left + frame.columns;
        corners[3] = frame.top + frame.rows;
    }
    const int row = pixel / a.width - frame.top, column = pixel % a.width - frame.left;
    const bool inside = row >= 0 && row < frame.rows && column >= 0 && column < frame.columns;
    float rgb[3] = {};
    if (inside && a.antialias) colour<format, Under>(frame, row, column, rgb);
    if (inside && !a.antialias) colour<format, Between>(frame, row, column, rgb);
#pragma unroll
    for (int c = 0; c < 3; ++c)
        a.pixels[(blockIdx.y * 3ll + (a.blue_first ? 2 - c : c)) * area + pixel] =
            inside ? fmaf(rgb[c], a.gain[c], a.bias[c]) : a.padding[c];
}

KERNEL(resize_rgb, 256, ResizeArguments) { resize<RGB>(a); }
KERNEL(resize_bgr, 256, ResizeArguments) { resize<BGR>(a); }
KERNEL(resize_grey, 256, ResizeArguments) { resize<GREY>(a); }
KERNEL(resize_nv12, 256, ResizeArguments) { resize<NV12>(a); }
