"""Fits any set of classes to the fixed number that a bundle's graphs vote among."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.manifest import Manifest
from tubelet.engine.backends.base import Backend
from tubelet.engine.inputs import StreamOptions
from tubelet.engine.work import bucket


def lone_slots(manifest: Manifest, backend: Backend) -> list[int]:
    """The bundle's classes that have no look-alike. Its graphs tell: of equal boxes, look-alikes keep one."""
    count = len(manifest.labels)
    lone, rows = set(range(count)), bucket(count, backend)
    tensors = StreamOptions(0.5, 0, 1, (True,) * count, False).tensors()
    tensors["found_boxes"] = np.tile(np.array([0, 0, 1, 1], np.float32), (1, rows, 1))
    tensors["scores"] = np.pad(np.linspace(1, 0.6, count, dtype=np.float32), (0, rows - count))[None]
    for order in (np.arange(count), np.arange(count)[::-1]):
        (answer,) = backend.run(
            "select.host", [{**tensors, "classes": np.pad(order, (0, rows - count))[None]}]
        )
        lone &= set(answer["classes"][0, : answer["count"][0, 0]].tolist())
    return sorted(lone)


class Slots:
    """One stream's slots. A class named like one with look-alikes keeps that one's slot.

    Any other takes a lone slot when it is detected: the one that has gone unused the longest.
    """

    def __init__(self, labels: Sequence[str], built_in: Sequence[str], lone: Sequence[int]) -> None:
        named = {label: slot for slot, label in enumerate(built_in) if slot not in lone}
        self._fixed = {
            i: named.pop(name.casefold()) for i, name in enumerate(labels) if name.casefold() in named
        }
        self._lone = lone
        self._lent: dict[int, int] = {}  # by class, least recently used first
        self.class_ids = np.zeros(len(built_in), np.int64)  # by slot
        self.class_ids[list(self._fixed.values())] = list(self._fixed)

    def wanted(self, classes: Sequence[bool]) -> NDArray[np.float32]:
        """By slot. Unwanted classes never get a lone one."""
        slots = np.zeros((1, len(self.class_ids)), np.float32)
        slots[0, [*self._lone, *(slot for number, slot in self._fixed.items() if classes[number])]] = 1
        return slots

    def assign(self, class_ids: NDArray[np.int64], wanted: Sequence[bool]) -> NDArray[np.int64]:
        """The slots of a keyframe's detections, which are best first; -1 for those left out."""
        present = [c for c in dict.fromkeys(class_ids.tolist()) if wanted[c] and c not in self._fixed]
        present, lent = present[: len(self._lone)], self._lent
        for number in sorted(present, key=lambda number: number not in lent):
            if number in lent:
                lent[number] = lent.pop(number)
            else:
                lent[number] = (
                    self._lone[len(lent)] if len(lent) < len(self._lone) else lent.pop(next(iter(lent)))
                )
                self.class_ids[lent[number]] = number
        return np.array([self._fixed.get(c, lent.get(c, -1)) for c in class_ids.tolist()], np.int64)
