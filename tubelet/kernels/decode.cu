// tubelet.models.boxes.Decode: Kang et al., Eq. 7. One thread an axis of a box.
#include "common.cuh"

constexpr int MOST_MOVEMENTS = 64;
constexpr float MAX_GROWTH = 4.135166556742356f;  // log(1000 / 16)

struct DecodeArguments {
    const float* anchors;    // (B, N, 4)
    const float* movements;  // (B, N, K, 4)
    const float* extent;     // (B, 2)
    float* boxes;            // (B, N, K, 4)
    float* next;             // (B, N, 4)
    int count, rows, each;   // B * N * K, N, K
    float mean[MOST_MOVEMENTS][4], std[MOST_MOVEMENTS][4];
};

KERNEL(decode, 256, DecodeArguments) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, box = thread / 2, axis = thread % 2;
    if (box >= a.count) return;
    const int anchor = box / a.each, k = box % a.each;
    const float low = a.anchors[anchor * 4 + axis], high = a.anchors[anchor * 4 + 2 + axis];
    const float shift = a.movements[box * 4 + axis] * a.std[k][axis] + a.mean[k][axis];
    const float growth = a.movements[box * 4 + 2 + axis] * a.std[k][2 + axis] + a.mean[k][2 + axis];
    const float centre = (low + high) * 0.5f + shift * side(low, high);
    const float half = side(low, high) * expf(minimum(growth, MAX_GROWTH)) * 0.5f;
    const float limit = a.extent[anchor / a.rows * 2 + axis];
#pragma unroll
    for (int end = 0; end < 2; ++end) {
        const float edge = minimum(maximum(end ? centre + half : centre - half, 0), limit);
        a.boxes[box * 4 + 2 * end + axis] = edge;
        if (k == a.each - 1) a.next[anchor * 4 + 2 * end + axis] = edge;
    }
}
