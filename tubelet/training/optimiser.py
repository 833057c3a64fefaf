"""The optimisers of both presets, in one process or several."""

from typing import Literal

import torch
from torch import Tensor, distributed, nn

from tubelet.errors import TubeletError

Method = Literal["muon", "sgd", "adam"]
MOMENTUM, WEIGHT_DECAY = 0.9, 0.05
SGD_WEIGHT_DECAY = 5e-4  # Fast R-CNN's
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


class _Muon(torch.optim.Optimizer):
    """PyTorch's own works in bfloat16, which most CPUs emulate, 70 times slower than float32."""

    def step(self) -> None:  # type: ignore[override]
        (group,), (a, b, c) = self.param_groups, NEWTON_SCHULZ
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            tall = matrix.shape[0] > matrix.shape[1]
            update = (update.T if tall else update) / update.norm().clamp(min=1e-7)
            for _ in range(5):
                gram = update @ update.T
                update = torch.addmm(update, torch.addmm(gram, gram, gram, beta=b, alpha=c), update, beta=a)
            rate = group["lr"] * 0.2 * max(matrix.shape) ** 0.5  # steps as large as Adam's
            matrix.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(update.T if tall else update, alpha=rate)


class Optimiser:
    """Muon for the weight matrices and filters and Adam for the rest; or the papers' plain SGD or Adam."""

    def __init__(self, model: nn.Module, method: Method = "muon") -> None:
        self._plain = method != "muon"
        self._parameters = [p for p in model.parameters() if p.requires_grad or not self._plain]
        layers = [m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d) and not self._plain]
        self._weights = [layer.weight for layer in layers if min(layer.weight.shape[:2]) >= 16]
        # Muon takes matrices only; these share their memory with the weights.
        self._matrices = [weight.detach().flatten(1) for weight in self._weights]
        others = [p for p in self._parameters if all(p is not weight for weight in self._weights)]
        self._parts: dict[str, torch.optim.Optimizer]  # by what the names of their state start with
        if method == "sgd":
            self._parts = {
                "": torch.optim.SGD(others, momentum=MOMENTUM, weight_decay=SGD_WEIGHT_DECAY, fused=True)
            }
        elif method == "adam":
            self._parts = {"": torch.optim.Adam(others, fused=True)}
        else:
            self._parts = {
                "adam.": torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0.0, fused=True)
            }
        if self._matrices:
            self._parts["muon."] = _Muon(self._matrices, {})

    def step(self, rate: float) -> None:
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        if distributed.is_available() and distributed.is_initialized():
            for work in [distributed.all_reduce(gradient, async_op=True) for gradient in gradients]:
                work.wait()
            for gradient in gradients:
                gradient /= distributed.get_world_size()
        if not self._plain:
            # One bad batch must not poison the weights, and looking for it would make the host wait.
            gradients = [gradient.nan_to_num_(0, 0, 0) for gradient in gradients]
            nn.utils.clip_grads_with_norm_(self._parameters, 5.0, nn.utils.get_total_norm(gradients))
        elif not nn.utils.get_total_norm(gradients).isfinite():
            raise TubeletError("training diverged; start again in a new folder with a lower --rate")
        for matrix, weight in zip(self._matrices, self._weights, strict=True):
            matrix.grad = None if weight.grad is None else weight.grad.flatten(1)
        for part in self._parts.values():
            part.param_groups[0]["lr"] = rate
            part.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{prefix}{index}.{key}": value
            for prefix, part in self._parts.items()
            for index, values in part.state_dict()["state"].items()
            for key, value in values.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for prefix, part in self._parts.items():
            saved: dict[int, dict[str, Tensor]] = {}
            for path, value in state.items():
                if path.startswith(prefix):
                    index, key = path.removeprefix(prefix).split(".")
                    saved.setdefault(int(index), {})[key] = value
            part.load_state_dict({**part.state_dict(), "state": saved})
