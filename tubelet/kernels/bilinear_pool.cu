// tubelet.models.pooling.BilinearPool. One block a box.
#include "common.cuh"

constexpr int MOST_LEVELS = 16;
constexpr int MOST_GRID = 64;

struct Level {
    int height, width, start;
    float stride;
};

struct BilinearArguments {
    const void* features;    // (B, cells, C)
    const float* boxes;      // (B, N, K, 4)
    const long long* level;  // (B, N)
    void* pooled;            // (B, N, K, grid * grid, C)
    int cells, packs, boxes_a_frame, boxes_a_row, grid, level_count;
    float span;
    Level levels[MOST_LEVELS];
};

// The two cells that a sample reads along one axis, as offsets in packs, and their weights.
struct alignas(16) Taps {
    int offset[2];
    float weight[2];
};

template <typename T, int N>
__device__ inline void bilinear_pool(const BilinearArguments& a) {
    __shared__ Taps taps[2][MOST_GRID];
    const long long box = blockIdx.x;
    const long long asked = a.level[blockIdx.x / a.boxes_a_row];
    const Level level = a.levels[asked < 0 ? 0 : asked < a.level_count ? asked : a.level_count - 1];

    for (int i = threadIdx.x; i < 2 * a.grid; i += blockDim.x) {
        const int axis = i >= a.grid, sample = i - axis * a.grid;
        const float low = a.boxes[box * 4 + axis], high = a.boxes[box * 4 + 2 + axis];
        const float offset = ((sample + 0.5f) / a.grid - 0.5f) * a.span;
        const float at = ((low + high) * 0.5f + (high - low) * offset) / level.stride - 0.5f;
        Taps mine;
#pragma unroll
        for (int tap = 0; tap < 2; ++tap) {
            const float cell = floorf(at) + tap;
            const bool inside = cell >= 0 && cell < (axis ? level.height : level.width);
            mine.offset[tap] = inside ? int(cell) * (axis ? level.width : 1) * a.packs : 0;
            mine.weight[tap] = inside ? 1 - fabsf(cell - at) : 0;
        }
        taps[axis][sample] = mine;
    }
    __syncthreads();

    const unsigned packs = a.packs, grid = a.grid, count = grid * grid * packs;
    const long long frame = blockIdx.x / a.boxes_a_frame;
    const Pack<T, N>* __restrict__ map = (const Pack<T, N>*)a.features + (frame * a.cells + level.start) * packs;
    Pack<T, N>* __restrict__ pooled = (Pack<T, N>*)a.pooled + box * count;
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
        const unsigned sample = i / packs, pack = i % packs;
        const Taps x = taps[0][sample % grid], y = taps[1][sample / grid];
        Pack<T, N> corners[4], result;
#pragma unroll
        for (int c = 0; c < 4; ++c) corners[c] = map[y.offset[c / 2] + x.offset[c % 2] + pack];
#pragma unroll
        for (int lane = 0; lane < N; ++lane) {
            float sum = 0;
#pragma unroll
            for (int c = 0; c < 4; ++c)
                sum = fmaf(widen(corners[c].lane[lane]), y.weight[c / 2] * x.weight[c % 2], sum);
            assign(result.lane[lane], sum);
        }
        pooled[i] = result;
    }
}

FOR_EACH_PACK(bilinear_pool, BilinearArguments)
