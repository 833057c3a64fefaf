"""The training loop: seeded, resumable, and replayed as a CUDA graph on a GPU."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, distributed, nn
from tqdm import tqdm

from tubelet.errors import TubeletError
from tubelet.training.optimiser import Optimiser

CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_SECONDS = 30
LOG_STEPS = 100

Batch = tuple[Tensor, ...]
Losses = Callable[[Any], tuple[dict[str, Tensor], dict[str, Tensor]]]  # the losses, and figures to log


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    seed: int

    def rate_at(self, step: int) -> float:
        """A short warm-up, a plateau, and a linear fall over the last 60%."""
        return self.rate * min((step + 1) / (0.02 * self.steps + 1), 1, (1 - step / self.steps) / 0.6)


class Stepper(Protocol):
    def step(self, rate: float) -> None: ...
    def state(self) -> dict[str, Tensor]: ...
    def restore(self, state: dict[str, Tensor]) -> None: ...


def open_run(run: Path) -> None:
    try:
        run.mkdir(parents=True, exist_ok=True)
        (run / "log.jsonl").touch()
    except OSError as error:
        raise TubeletError(f"{run}: cannot be written ({error.strerror}); choose another folder") from None


def leads() -> bool:
    """Whether this is the one process of a run that writes its files."""
    return not (distributed.is_available() and distributed.is_initialized()) or distributed.get_rank() == 0


def fit(
    model: nn.Module,
    losses: Losses,
    draw: Callable[[int], Any],
    schedule: Schedule,
    run: Path,
    *,
    optimiser: Stepper | None = None,
    capture: bool = True,
    tensorboard: bool = False,
) -> None:
    """Train `model` on `draw(step)`, going on from the checkpoint in `run` if there is one.

    capture: on a GPU, replay the passes as a CUDA graph for each shape; `draw` must then give a `Batch`.
    """
    model.train()
    optimiser, checkpoint = optimiser or Optimiser(model), run / CHECKPOINT
    first = _resume(model, optimiser, schedule, checkpoint) if checkpoint.exists() else 0
    gradients, writes = _Gradients(model, losses, capture), leads()
    board = _open_board(run, first) if tensorboard and writes else None
    began = saved = time.monotonic()
    totals: dict[str, Tensor] = {}
    count = 0
    progress = tqdm(
        range(first, schedule.steps),
        initial=first,
        total=schedule.steps,
        unit="step",
        disable=None if writes else True,
    )
    for step in progress:
        figures = gradients.compute(draw(step))
        optimiser.step(schedule.rate_at(step))
        if not writes:
            continue
        totals = {name: totals.get(name, 0) + value for name, value in figures.items()}
        done, count = step + 1, count + 1
        if done % LOG_STEPS == 0 or done == schedule.steps:
            means = {name: round(float(total / count), 4) for name, total in totals.items()}
            totals, count = {}, 0
            progress.set_postfix(means)
            with (run / "log.jsonl").open("a") as log:
                print(
                    json.dumps({"step": done, "seconds": round(time.monotonic() - began), **means}), file=log
                )
            if board:
                for name, value in {**means, "rate": schedule.rate_at(step)}.items():
                    board.add_scalar(name, value, done)
        if time.monotonic() - saved > CHECKPOINT_SECONDS or done == schedule.steps:
            _save(model, optimiser, schedule, done, checkpoint)
            saved = time.monotonic()
    if board:
        board.close()
    model.eval()


def _open_board(run: Path, first: int) -> Any:
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(run / "tensorboard", purge_step=first + 1)


class _Gradients:
    """The forward and backward passes. They are thousands of small kernels, so a GPU replays them."""

    def __init__(self, model: nn.Module, losses: Losses, capture: bool = True) -> None:
        self._model, self._losses = model, losses
        self._side = torch.cuda.Stream() if capture and next(model.parameters()).is_cuda else None
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Batch, dict[str, Tensor]]] = {}

    def compute(self, batch: Batch) -> dict[str, Tensor]:
        if self._side is None:
            return self._run(batch)
        shapes = tuple(tensor.shape for tensor in batch)
        if shapes not in self._graphs:
            self._graphs[shapes] = self._capture(tuple(tensor.clone() for tensor in batch), self._side)
        graph, inputs, figures = self._graphs[shapes]
        for static, fresh in zip(inputs, batch, strict=True):
            static.copy_(fresh)
        graph.replay()
        return figures

    def _capture(
        self, batch: Batch, side: torch.cuda.Stream
    ) -> tuple[torch.cuda.CUDAGraph, Batch, dict[str, Tensor]]:
        graph, statistics = torch.cuda.CUDAGraph(), [buffer.clone() for buffer in self._model.buffers()]
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            self._run(batch)  # cuDNN picks its algorithms outside the capture
        # The data loader's thread pins memory meanwhile.
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            figures = self._run(batch)
        for buffer, before in zip(self._model.buffers(), statistics, strict=True):
            buffer.copy_(before)
        return graph, batch, figures

    def _run(self, batch: Batch) -> dict[str, Tensor]:
        self._model.zero_grad(set_to_none=self._side is None)  # all graphs write to the same gradients
        losses, figures = self._losses(batch)
        torch.stack(list(losses.values())).sum().backward()
        return {name: value.detach() for name, value in {**losses, **figures}.items()}


def _save(model: nn.Module, optimiser: Stepper, schedule: Schedule, done: int, path: Path) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    tensors |= {f"optimiser/{name}": value for name, value in optimiser.state().items()}
    partial = path.with_suffix(".partial")
    notes = {"done": str(done), "schedule": json.dumps(asdict(schedule))}
    save_file({name: value.cpu().contiguous() for name, value in tensors.items()}, partial, notes)
    partial.replace(path)


def _resume(model: nn.Module, optimiser: Stepper, schedule: Schedule, path: Path) -> int:
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
        done, started_with = int(notes["done"]), json.loads(notes["schedule"])
        tensors = load_file(path)
        weights, state = (
            {name.removeprefix(part): value for name, value in tensors.items() if name.startswith(part)}
            for part in ("model/", "optimiser/")
        )
        model.load_state_dict(weights)
    except (SafetensorError, KeyError, ValueError, RuntimeError):
        raise TubeletError(f"{path}: damaged, or from another model; train into a new folder") from None
    if started_with != asdict(schedule):
        raise TubeletError(f"{path}: that run has {started_with}; repeat those or train into a new folder")
    optimiser.restore(state)
    return done
