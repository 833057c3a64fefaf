"""Find and follow objects in video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tubelet.errors import TubeletError

if TYPE_CHECKING:
    from tubelet.engine.engine import Engine
    from tubelet.engine.stream import Stream
    from tubelet.frame import Detections, Frame
    from tubelet.media.source import DamagedVideoError
    from tubelet.video import follow, track

__all__ = ["DamagedVideoError", "Detections", "Engine", "Frame", "Stream", "TubeletError", "follow", "track"]

# Imported on first use, so that `tubelet --help` loads neither NumPy nor ONNX Runtime.
_HOMES = {
    "DamagedVideoError": "media.source",
    "Detections": "frame",
    "Engine": "engine.engine",
    "Frame": "frame",
    "Stream": "engine.stream",
    "follow": "video",
    "track": "video",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tubelet' has no attribute {name!r}")
    return getattr(import_module(f"tubelet.{_HOMES[name]}"), name)
