"""Exit codes."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    DAMAGED = 3
    INCOMPLETE = 4
    INTERRUPTED = 130
