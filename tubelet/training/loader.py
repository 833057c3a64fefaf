"""Each step's batch. It depends only on the seed and the step, so that a run can be resumed."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from tubelet.training.batches import Batch, Clips, collate, replay, stack
from tubelet.training.clips import Format, make_clip
from tubelet.training.dataset import Dataset

SMALL, MEDIUM = Format(128, 192, 7, (24, 105)), Format(192, 256, 8, (60, 180))
LARGE = Format(256, 384, 7, (120, 290))
# Steps take these in turn: a format, and the frames of a clip.
CYCLE = ((SMALL, 8), (MEDIUM, 8), (LARGE, 7), (SMALL, 14), (MEDIUM, 12), (LARGE, 9))
VIVID_SHARES = {SMALL: 0.3, MEDIUM: 0.5, LARGE: 0.65}
SHORT_LENGTH = 4  # new networks learn to match faster from many short clips
USES, REPLAY_AFTER = 2, 4 * len(CYCLE)  # how often a clip is used, and the steps from one use to the next


@dataclass(frozen=True)
class Generator(torch.utils.data.Dataset[tuple[int, Clips]]):
    dataset: Dataset
    seed: int
    frames: int  # in a batch of MEDIUM frames; other formats get as many pixels
    short_steps: int

    def __getitem__(self, step: int) -> tuple[int, Clips]:
        format, length = CYCLE[step % len(CYCLE)]
        length = SHORT_LENGTH if step < self.short_steps else length
        frames = self.frames * MEDIUM.height * MEDIUM.width / (format.height * format.width)
        vivid = VIVID_SHARES[format]
        seeds = np.random.default_rng([self.seed, step]).spawn(max(1, round(frames / length)))
        return step, stack(
            [make_clip(rng, self.dataset, format, length, rng.random() < vivid) for rng in seeds]
        )


class Loader:
    """Call it with rising steps. While a GPU trains, every core makes clips ahead."""

    def __init__(self, generator: Generator, steps: int, device: torch.device) -> None:
        self._generator, self._steps, self._device = generator, steps, device
        self._fresh: Iterator[tuple[int, Clips]] | None = None
        self._held: dict[int, tuple[int, Clips]] = {}

    def __call__(self, step: int) -> Batch:
        first = step - step % (USES * REPLAY_AFTER)
        use, place = divmod(step - first, REPLAY_AFTER)
        self._fresh = self._fresh or self._start(first)
        while place not in self._held or self._held[place][0] != first + place:
            made, clips = next(self._fresh)
            images = clips.images.to(self._device, non_blocking=True)
            self._held[made % REPLAY_AFTER] = made, clips._replace(images=images)
        rng = np.random.default_rng([self._generator.seed, step, 1])
        clips = self._held[place][1]
        return collate(rng, replay(rng, clips) if use else clips)

    def _start(self, first: int) -> Iterator[tuple[int, Clips]]:
        steps = [step for step in range(first, self._steps) if step // REPLAY_AFTER % USES == 0]
        gpu = self._device.type == "cuda"
        return iter(
            DataLoader(
                self._generator,
                batch_size=None,
                sampler=steps,
                num_workers=gpu * torch.get_num_threads(),
                pin_memory=gpu,
                worker_init_fn=_one_thread,
            )
        )


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
