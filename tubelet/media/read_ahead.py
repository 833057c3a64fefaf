"""Decodes a source on a thread of its own, a few frames ahead of its reader."""

import itertools
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

from tubelet.media.source import Picture, Source

READ_AHEAD = 16  # a keyframe gap's worth, decoded while the detector runs
READ_AHEAD_BYTES = 100_000_000
LOOKERS = 2  # frames side by side cost less than one frame on twice the threads


def read_ahead(
    source: Source, look: Callable[[Any, int], Any] | None = None
) -> Generator[Picture, None, None]:
    """The source's pictures, decoded on a thread that stays a few frames ahead.

    look: other threads put each picture's pixels and number through it, unless the source is live.
    See `Stream.anticipate`.
    """
    if source.live:  # it has a thread of its own, and must not get ahead
        yield from source.pictures()
        return
    depth = min(READ_AHEAD, max(2, READ_AHEAD_BYTES // (2 * source.width * source.height)))
    numbers = itertools.count()
    decoder, looker = ThreadPoolExecutor(1, "tubelet-decode"), ThreadPoolExecutor(LOOKERS, "tubelet-look")

    def looked(
        decoded: Future[Picture | None], look: Callable[[Any, int], Any], number: int
    ) -> Picture | None:
        picture = decoded.result()
        return picture and replace(picture, pixels=look(picture.pixels, number))

    def ask() -> Future[Picture | None]:
        decoded = decoder.submit(next, pictures, None)
        return looker.submit(looked, decoded, look, next(numbers)) if look else decoded

    with closing(source.pictures()) as pictures:
        try:
            queue = deque(ask() for _ in range(depth))
            while (picture := queue.popleft().result()) is not None:
                queue.append(ask())
                yield picture
        finally:
            decoder.shutdown(cancel_futures=True)
            looker.shutdown(cancel_futures=True)
