// Many copies in one launch: how streams' tensors are stacked into a batch, and taken out of it.
#include "common.cuh"

constexpr int MOST_COPIES = 168;  // a kernel's arguments may take 4 KB

struct Copy {
    unsigned long long to, from, bytes;
};

struct CopyArguments {
    Copy copies[MOST_COPIES];
};

template <typename Unit>
__device__ inline void copy_as(const Copy copy) {
    const Unit* __restrict__ from = (const Unit*)copy.from;
    Unit* __restrict__ to = (Unit*)copy.to;
    const unsigned long long count = copy.bytes / sizeof(Unit);
#pragma unroll 4
    for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        to[i] = from[i];
}

KERNEL(copies, 256, CopyArguments) {
    const Copy copy = a.copies[blockIdx.y];
    const unsigned long long bits = copy.to | copy.from | copy.bytes;
    if (bits % 16 == 0) copy_as<Pack<unsigned, 4>>(copy);
    else if (bits % 4 == 0) copy_as<unsigned>(copy);
    else copy_as<unsigned char>(copy);
}
