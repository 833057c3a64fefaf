// tubelet.models.nms.Nms. One block a frame, one thread a box.
#include "common.cuh"

constexpr int MOST_BOXES = 1024;

struct NmsArguments {
    const float* boxes;       // (B, D, 4)
    const float* scores;      // (B, D)
    const long long* groups;  // (B, D)
    float* kept;              // (B, D)
    int count;
    float threshold;
};

struct alignas(16) Box {
    float x0, y0, x1, y1;
};

// A NaN in either box reaches the result through its area.
__device__ inline float iou(const Box a, const Box b) {
    const float shared = fmaxf(fminf(a.x1, b.x1) - fmaxf(a.x0, b.x0), 0.0f) *
                         fmaxf(fminf(a.y1, b.y1) - fmaxf(a.y0, b.y0), 0.0f);
    if (shared == 0) return 0;
    return shared / (side(a.x0, a.x1) * side(a.y0, a.y1) + side(b.x0, b.x1) * side(b.y0, b.y1) - shared);
}

KERNEL(nms, MOST_BOXES, NmsArguments) {
    __shared__ float scores[MOST_BOXES];
    __shared__ Box boxes[MOST_BOXES];  // this and the rest: best first
    __shared__ long long groups[MOST_BOXES];
    __shared__ short origins[MOST_BOXES];
    __shared__ unsigned rivals[MOST_BOXES];
    __shared__ bool gone[MOST_BOXES];

    const int me = threadIdx.x;
    const long long frame = (long long)blockIdx.x * a.count;
    const bool real = me < a.count;
    if (real) scores[me] = a.scores[frame + me];
    __syncthreads();

    if (real) {
        const float score = scores[me];
        int rank = 0;
        for (int other = 0; other < a.count; ++other) {
            const float theirs = scores[other];
            rank += score == score ? theirs > score || (theirs == score && other < me)
                                   : theirs == theirs || other < me;
        }
        const float* box = a.boxes + (frame + me) * 4;
        boxes[rank] = {box[0], box[1], box[2], box[3]};
        groups[rank] = a.groups[frame + me];
        origins[rank] = me;
    }
    __syncthreads();

    // From here a thread stands for the box of its rank. Boxes are settled 32 at a time.
    const float score = real ? scores[origins[me]] : 0;
    bool suppressed = !real || score != score || score == 0;
    for (int first = 0; first < a.count; first += 32) {
        const int size = min(32, a.count - first);
        unsigned mine = 0;
        if (!suppressed)
            for (int i = 0; i < min(size, me - first); ++i)
                if (groups[first + i] == groups[me] && iou(boxes[first + i], boxes[me]) > a.threshold)
                    mine |= 1u << i;
        if (me >= first && me < first + size) {
            rivals[me] = mine;
            gone[me] = suppressed;
        }
        __syncthreads();
        if (mine) {
            unsigned kept = 0;
            for (int i = 0; i < size; ++i) kept |= unsigned(!gone[first + i] & !(rivals[first + i] & kept)) << i;
            suppressed = mine & kept;
        }
    }
    if (real) a.kept[frame + origins[me]] = suppressed ? 0 : score;
}
