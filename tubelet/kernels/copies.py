"""Launcher of the kernel that makes many copies at once."""

from array import array

from tubelet.kernels.launching import Launch, Queue

MOST_COPIES = 168
THREADS = 256
BYTES_A_BLOCK = 32768


def copy_all(queue: Queue, copies: list[int]) -> None:
    """copies: target address, source address and byte count of each, in one flat list."""
    for first in range(0, len(copies), 3 * MOST_COPIES):
        some = copies[first : first + 3 * MOST_COPIES]
        count = len(some) // 3
        # Every copy gets as many blocks as the longest, so the more copies, the fewer each.
        blocks = min(-(-max(some[2::3]) // BYTES_A_BLOCK), 8192 // count)
        arguments = array("Q", some).tobytes().ljust(24 * MOST_COPIES, b"\0")
        queue.launch(Launch("copies", "copies", (blocks, count), THREADS, arguments))
