"""Settles a back end's precision."""

from tubelet.bundles.bundle import Bundle
from tubelet.engine.backends.base import Precision
from tubelet.errors import TubeletError


def choose_precision(
    asked: Precision, offered: tuple[str, ...], runner: str, bundle: Bundle | None = None
) -> str:
    """offered: best first; bundle: where the runner needs graphs, the one that must hold them."""
    if bundle:
        held = {precision for stage in bundle.manifest.stages.values() for precision in stage.graphs}
        if asked in offered and asked not in held:
            raise TubeletError(f"{bundle.folder}: holds no {asked} graph; choose fp32, or export it again")
        offered = tuple(precision for precision in offered if precision in held)
    if asked != "auto" and asked not in offered:
        raise TubeletError(f"precision {asked}: not offered by {runner}; choose {' or '.join(offered)}")
    return offered[0] if asked == "auto" else asked
