"""Find and follow objects in video."""

from tubelet.errors import TubeletError

__all__ = ["TubeletError"]
