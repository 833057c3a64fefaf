"""The papers' optimisers and schedules, in one process or several."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, distributed, nn

from tubelet.errors import TubeletError
from tubelet.training.loop import Schedule

MOMENTUM, WEIGHT_DECAY = 0.9, 5e-4


@dataclass(frozen=True)
class StepSchedule(Schedule):
    optimiser: Literal["sgd", "adam"]
    batch: int  # in each process
    every: int  # steps between falls of the rate
    factor: float
    run: str = ""  # whatever else a resumed run must repeat

    def rate_at(self, step: int) -> float:
        return self.rate * self.factor ** (step // self.every)


class PaperOptimiser:
    """SGD with momentum, or Adam, on the mean of all processes' gradients."""

    def __init__(self, model: nn.Module, schedule: StepSchedule) -> None:
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._optimiser = (
            torch.optim.SGD(self._parameters, momentum=MOMENTUM, weight_decay=WEIGHT_DECAY, fused=True)
            if schedule.optimiser == "sgd"
            else torch.optim.Adam(self._parameters, fused=True)
        )

    def step(self, rate: float) -> None:
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        if distributed.is_initialized():
            for work in [distributed.all_reduce(gradient, async_op=True) for gradient in gradients]:
                work.wait()
            for gradient in gradients:
                gradient /= distributed.get_world_size()
        if not nn.utils.get_total_norm(gradients).isfinite():
            raise TubeletError("training diverged; start again in a new folder with a lower --rate")
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()

    def state(self) -> dict[str, Tensor]:
        states = self._optimiser.state_dict()["state"]
        return {f"{index}.{key}": value for index, state in states.items() for key, value in state.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        saved: dict[int, dict[str, Tensor]] = {}
        for path, value in state.items():
            index, key = path.split(".")
            saved.setdefault(int(index), {})[key] = value
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": saved})
