// Enough of CUDA to run the kernels on a CPU. A block's threads are fibers, which change at barriers.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#define __device__
#define __shared__ static

using std::max;
using std::min;

struct Index {
    unsigned x, y;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float_to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }

struct Fiber {
    ucontext_t context;
    bool done;
    char stack[1 << 15];
};
static ucontext_t scheduler;
static Fiber* current;
static void (*body)();

inline void __syncthreads() { swapcontext(&current->context, &scheduler); }

// Each thread runs as far as it can before the next starts, so a missing barrier gives wrong results.
static void run_block_as_fibers() {
    static std::vector<Fiber> fibers;
    fibers.resize(max<size_t>(fibers.size(), blockDim.x));
    for (unsigned i = 0; i < blockDim.x; ++i) {
        Fiber& fiber = fibers[i];
        getcontext(&fiber.context);
        fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
        fiber.context.uc_link = &scheduler;
        fiber.done = false;
        makecontext(&fiber.context, [] { body(), current->done = true; }, 0);
    }
    for (unsigned left = blockDim.x; left;)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
            current = &fibers[threadIdx.x];
            if (current->done) continue;
            swapcontext(&scheduler, &current->context);
            left -= current->done;
        }
}

// Returns the size of the kernel's struct, and runs nothing if the launcher packed another.
template <typename Arguments>
size_t run_grid(void (*kernel)(Arguments), const char* packed, size_t size, Index blocks, unsigned threads,
                bool barriers) {
    static Arguments arguments;
    static void (*chosen)(Arguments);
    if ((size + 7) / 8 * 8 != sizeof arguments) return sizeof arguments;
    memcpy(&arguments, packed, size);
    chosen = kernel;
    body = [] { chosen(arguments); };
    gridDim = blocks;
    blockDim = {threads, 1};
    for (blockIdx.y = 0; blockIdx.y < blocks.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < blocks.x; ++blockIdx.x)
            if (barriers) run_block_as_fibers();
            else for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) body();
    return size;
}

#define KERNEL(name, most_threads, Arguments)                                                               \
    static void name##_body(const Arguments a);                                                             \
    extern "C" size_t run_##name(const char* packed, size_t size, unsigned x, unsigned y, unsigned threads, \
                                 bool barriers) {                                                           \
        return threads > most_threads ? 0 : run_grid(name##_body, packed, size, {x, y}, threads, barriers); \
    }                                                                                                       \
    static void name##_body(const Arguments a)
