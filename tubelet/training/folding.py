"""The trunk as it runs once exported: batch norm's statistics are frozen, and folded into the filters."""

from copy import deepcopy
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from tubelet.models.fast.trunk import Trunk


class _Folded(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer: Any = layer

    def forward(self, inputs: Tensor) -> Tensor:
        conv, norm, _ = self.layer
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = conv.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale
        return functional.conv2d(inputs, weight, bias, conv.stride, conv.padding).relu_()


def folded(trunk: Trunk) -> Trunk:
    """Shares its weights with `trunk`."""
    twin = deepcopy(trunk, {id(tensor): tensor for tensor in (*trunk.parameters(), *trunk.buffers())})
    twin.blocks = nn.ModuleList(nn.Sequential(*map(_Folded, block.children())) for block in twin.blocks)
    return twin.train()
