"""Makes the memory that a stream has let go of free for any other stream."""

import ctypes
import gc
import platform

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
M_MMAP_THRESHOLD, LARGE_BLOCK = -3, 500_000


def map_large_blocks() -> None:
    """By default glibc keeps freed blocks of up to 32 MB in their thread's arena, which others cannot use."""
    if GLIBC:
        GLIBC.mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK)


def trim() -> None:
    gc.collect()  # a failed stream's frames hang on its traceback, in a cycle
    if GLIBC:
        GLIBC.malloc_trim(0)
