"""Exit codes."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    DAMAGED = 3
    INTERRUPTED = 130
