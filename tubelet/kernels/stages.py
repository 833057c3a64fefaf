"""Which launcher stands in for which stage."""

from collections.abc import Callable, Mapping
from typing import Any

from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.decode import Decode
from tubelet.kernels.nms import Nms
from tubelet.kernels.pooling import BilinearPool, MaxPool
from tubelet.kernels.resize import Resize

Launcher = Callable[..., tuple[DeviceArray, ...]]  # takes a Queue, then the stage's inputs

_KINDS: dict[str, Callable[..., Launcher]] = {
    "bilinear_pool": BilinearPool,
    "decode": Decode,
    "max_pool": MaxPool,
    "nms": Nms,
    "resize": Resize,
}


def launcher(kind: str, settings: Mapping[str, Any]) -> Launcher:
    """The launcher for a module's `kernel` property, or for its copy in a manifest."""
    return _KINDS[kind](**settings)
