"""Find and follow objects in video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tubelet.errors import TubeletError

if TYPE_CHECKING:
    from tubelet.analytics.counting import Counter, Event
    from tubelet.analytics.tables import Track, to_pandas, track_table
    from tubelet.api import follow, track
    from tubelet.engine.engine import Engine
    from tubelet.engine.stream import Stream
    from tubelet.frame import Detections, Frame
    from tubelet.media.reader import open_source
    from tubelet.media.saved_run import read
    from tubelet.media.source import DamagedVideoError

__all__ = [
    "Counter",
    "DamagedVideoError",
    "Detections",
    "Engine",
    "Event",
    "Frame",
    "Stream",
    "Track",
    "TubeletError",
    "follow",
    "open_source",
    "read",
    "to_pandas",
    "track",
    "track_table",
]

# Imported on first use, so that `tubelet --help` loads neither NumPy nor ONNX Runtime.
_HOMES = {
    "Counter": "analytics.counting",
    "DamagedVideoError": "media.source",
    "Detections": "frame",
    "Engine": "engine.engine",
    "Event": "analytics.counting",
    "Frame": "frame",
    "Stream": "engine.stream",
    "Track": "analytics.tables",
    "follow": "api",
    "open_source": "media.reader",
    "read": "media.saved_run",
    "to_pandas": "analytics.tables",
    "track": "api",
    "track_table": "analytics.tables",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tubelet' has no attribute {name!r}")
    return getattr(import_module(f"tubelet.{_HOMES[name]}"), name)
