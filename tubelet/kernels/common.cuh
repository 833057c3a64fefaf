// What the kernels share. They include no CUDA header, so NVRTC alone compiles them.
// Each kernel takes one struct, which its launcher packs field by field.
#pragma once

struct Half {
    unsigned short bits;
};

#ifdef __CUDACC__  // the tests define these three for a CPU
#define KERNEL(name, threads, Arguments) \
    extern "C" __global__ void __launch_bounds__(threads, 1) name(const __grid_constant__ Arguments a)

__device__ inline float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

__device__ inline unsigned short float_to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(Half value) { return half_to_float(value.bits); }
__device__ inline void assign(float& to, float value) { to = value; }
__device__ inline void assign(Half& to, float value) { to.bits = float_to_half(value); }

// N neighbouring channels, moved in one access.
template <typename T, int N>
struct alignas(sizeof(T) * N) Pack {
    T lane[N];
};

template <typename T, int N>
__device__ inline Pack<T, N> filled(float value) {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N; ++i) assign(pack.lane[i], value);
    return pack;
}

// One kernel for each element type, with 16-byte accesses and without.
#define FOR_EACH_PACK(name, Arguments)                                     \
    KERNEL(name##_f32x4, 512, Arguments) { name<float, 4>(a); }           \
    KERNEL(name##_f32x1, 512, Arguments) { name<float, 1>(a); }           \
    KERNEL(name##_f16x8, 512, Arguments) { name<Half, 8>(a); }            \
    KERNEL(name##_f16x1, 512, Arguments) { name<Half, 1>(a); }

// As in PyTorch, and unlike fminf and fmaxf, these hand a NaN on.
__device__ inline float minimum(float a, float b) { return a < b || a != a ? a : b; }
__device__ inline float maximum(float a, float b) { return a > b || a != a ? a : b; }

// A box's width or height, kept above zero so that it can divide.
__device__ inline float side(float low, float high) { return maximum(high - low, 1e-3f); }
