// tubelet.models.pooling.MaxPool, and the 3x3 max pooling of the network that follows it.
// One block a row of bins: neighbouring bins share cells, which then come from L1.
#include "common.cuh"

constexpr float LOWEST = -3.402823466e38f;
constexpr float FARTHEST_CELL = 4194304.0f;

struct Range {
    int first, end;
};

template <typename T, int N>
__device__ inline void keep_larger(Pack<T, N>& best, const Pack<T, N> other) {
#pragma unroll
    for (int i = 0; i < N; ++i) assign(best.lane[i], fmaxf(widen(best.lane[i]), widen(other.lane[i])));
}

#if __CUDA_ARCH__ >= 800
__device__ inline void keep_larger(Pack<Half, 8>& best, const Pack<Half, 8> other) {
    Pack<unsigned, 4> mine, theirs;
    memcpy(&mine, &best, 16);
    memcpy(&theirs, &other, 16);
#pragma unroll
    for (int i = 0; i < 4; ++i) asm("max.f16x2 %0, %0, %1;" : "+r"(mine.lane[i]) : "r"(theirs.lane[i]));
    memcpy(&best, &mine, 16);
}
#endif

// The largest of each channel over a bin; zero if the bin is empty.
template <typename T, int N>
__device__ inline Pack<T, N> largest(const Pack<T, N>* __restrict__ map, int width, int packs, Range y, Range x) {
    if (y.end <= y.first || x.end <= x.first) return filled<T, N>(0);
    Pack<T, N> best = filled<T, N>(LOWEST);
    // Four loads in flight at a time; a bin of odd size reads its last row or column twice.
#pragma unroll 1
    for (int row = y.first; row < y.end; row += 2) {
        const int upper = row * width, lower = min(row + 1, y.end - 1) * width;
#pragma unroll 1
        for (int left = x.first; left < x.end; left += 2) {
            const int right = min(left + 1, x.end - 1);
            const Pack<T, N> cells[4] = {map[(upper + left) * packs], map[(upper + right) * packs],
                                         map[(lower + left) * packs], map[(lower + right) * packs]};
#pragma unroll
            for (int i = 0; i < 4; ++i) keep_larger(best, cells[i]);
        }
    }
    return best;
}

__device__ inline Range clipped(int first, int end, int size) {
    return {min(max(first, 0), size), min(max(end, 0), size)};
}

// A box along one axis, cut into bins as Fast R-CNN does.
struct Bins {
    int low, size;
    float step;

    __device__ Bins(float from, float to, int grid, int size) : low(int(roundf(from))), size(size) {
        step = float(max(int(roundf(to)) - low + 1, 1)) / float(grid);
    }

    __device__ Range operator[](int bin) const {
        return clipped(int(floorf(bin * step)) + low, int(ceilf((bin + 1) * step)) + low, size);
    }
};

struct MaxArguments {
    const void* features;  // (B, H, W, C)
    const float* boxes;    // (B, N, 4)
    void* pooled;          // (B, N, grid, grid, C)
    int height, width, packs, boxes_a_frame, grid;
    float scale;
};

template <typename T, int N>
__device__ inline void max_pool(const MaxArguments& a) {
    const unsigned box = blockIdx.x / a.grid, packs = a.packs, count = a.grid * packs;
    float at[4];
    bool sound = true;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        at[i] = a.boxes[box * 4ll + i] * a.scale;
        sound = sound && fabsf(at[i]) < FARTHEST_CELL;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) at[i] = sound ? at[i] : -1;
    const Bins columns(at[0], at[2], a.grid, a.width);
    const Range rows = Bins(at[1], at[3], a.grid, a.height)[blockIdx.x % a.grid];
    const long long frame = box / a.boxes_a_frame;
    const Pack<T, N>* map = (const Pack<T, N>*)a.features + frame * a.height * a.width * packs;
    Pack<T, N>* pooled = (Pack<T, N>*)a.pooled + (long long)blockIdx.x * count;
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        pooled[i] = largest(map + i % packs, a.width, packs, rows, columns[i / packs]);
}

struct WindowArguments {
    const void* features;  // (B, H, W, C)
    void* pooled;          // (B, rows, columns, C)
    int height, width, packs, rows, columns, stride, padding;
};

template <typename T, int N>
__device__ inline void window_max(const WindowArguments& a) {
    const unsigned packs = a.packs, count = a.columns * packs;
    const long long frame = blockIdx.x / a.rows;
    const int top = int(blockIdx.x % a.rows) * a.stride - a.padding;
    const Range rows = clipped(top, top + 3, a.height);
    const Pack<T, N>* map = (const Pack<T, N>*)a.features + frame * a.height * a.width * packs;
    Pack<T, N>* pooled = (Pack<T, N>*)a.pooled + (long long)blockIdx.x * count;
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
        const int left = int(i / packs) * a.stride - a.padding;
        pooled[i] = largest(map + i % packs, a.width, packs, rows, clipped(left, left + 3, a.width));
    }
}

FOR_EACH_PACK(max_pool, MaxArguments)
FOR_EACH_PACK(window_max, WindowArguments)
