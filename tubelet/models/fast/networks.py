"""Every trained weight of the `fast` preset, and the wiring that starts and advances followers."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from tubelet.bundles.program import Step
from tubelet.errors import TubeletError
from tubelet.models.boxes import Decode
from tubelet.models.fast.correlation_tpn import MOVEMENT_STD, CloseSearch, WideSearch
from tubelet.models.fast.follower import Follower, Place, Prior
from tubelet.models.fast.track_rnn import Comparison, Recognise, Remember, Seed
from tubelet.models.fast.trunk import Trunk, pyramid_levels
from tubelet.models.pooling import BilinearPool
from tubelet.models.wiring import wire

FOLLOWER = Follower._fields


@dataclass(frozen=True)
class FastSettings:
    """The sizes of the networks."""

    height: int = 384  # every frame is stretched to this size; multiples of 64
    width: int = 576
    trunk_widths: tuple[int, ...] = (16, 32, 48, 64, 96, 96)
    channels: int = 32
    cells: int = 6  # a template's side
    wide_grid: int = 11  # at half the template's resolution: reaches 4/3 of a box each way
    close_grid: int = 10  # at the template's resolution: reaches a third of a box
    head_width: int = 128
    units: int = 128  # of the GRU
    window: int = 5


class Networks(nn.Module):
    def __init__(self, settings: FastSettings) -> None:
        super().__init__()
        self.settings = s = settings
        self.trunk = Trunk(s.trunk_widths, s.channels)
        self.wide = WideSearch(s.cells, s.wide_grid, s.channels)
        self.close = CloseSearch(s.cells, s.close_grid, s.channels, s.head_width)
        self.comparison = Comparison(s.cells, s.channels, s.head_width, s.units)

    def stages(self, height: int, width: int) -> dict[str, nn.Module]:
        """The stages that `seed_steps` and `advance_steps` name, for frames of the given size."""
        s, levels = self.settings, pyramid_levels(height, width)
        return {
            "trunk": self.trunk,
            "place": Place(),
            "seed": Seed(self.comparison),
            "prior": Prior(height, width),
            "pool_wide": BilinearPool(levels, s.wide_grid, 2 * s.wide_grid / s.cells),
            "wide": self.wide,
            "pool_close": BilinearPool(levels, s.close_grid, s.close_grid / s.cells),
            "close": self.close,
            "decode": Decode([[0.0] * 4] * 2, [[MOVEMENT_STD] * 4] * 2),
            "pool_box": BilinearPool(levels, s.cells, 1.0),
            "remember": Remember(self.comparison, s.window),
            "recognise": Recognise(self.comparison),
        }


def seed_steps(follower: tuple[str, ...] = FOLLOWER) -> tuple[Step, ...]:
    """From "features" and the first of the names in `follower`, its boxes, to the rest of them."""
    return (
        wire("place", Place, ["placed", "level"], boxes=follower[0]),
        wire("pool_box", BilinearPool, ["patches"], boxes="placed"),
        wire("seed", Seed, follower[1:], boxes=follower[0]),
    )


def advance_steps(follower: tuple[str, ...] = FOLLOWER) -> tuple[Step, ...]:
    """Carries the tensors named in `follower` to the frame of "features", under "options"."""
    names = dict(zip(FOLLOWER, follower, strict=True))
    past, templates = {name: names[name] for name in ("boxes", "history", "status")}, names["templates"]
    return (
        wire("prior", Prior, ["prior", "level", "wide_level", "cues", "extent"], **past),
        wire("pool_wide", BilinearPool, ["search"], boxes="prior", level="wide_level"),
        wire("wide", WideSearch, ["placed", "found", "shift_logits"], templates=templates),
        wire("pool_close", BilinearPool, ["search"], boxes="placed"),
        wire("close", CloseSearch, ["movements", "summary"], templates=templates),
        wire("decode", Decode, ["candidates", "last_candidate"], anchors="found"),
        wire("pool_box", BilinearPool, ["patches"], boxes="candidates"),
        wire("remember", Remember, [*follower, "logits"], **names),
    )


def save_networks(networks: Networks, path: Path) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in networks.state_dict().items()}
    save_file(weights, path, {"settings": json.dumps(asdict(networks.settings))})


def load_networks(path: Path) -> Networks:
    try:
        with safe_open(path, "pt") as file:
            networks = Networks(FastSettings(**json.loads((file.metadata() or {})["settings"])))
            # By the networks' names: a format 1 file also holds two heads that are now rules.
            networks.load_state_dict({name: file.get_tensor(name) for name in networks.state_dict()})
    except OSError as error:
        raise TubeletError(
            f"{path}: cannot be read ({error}); give the weights.safetensors of a run"
        ) from None
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise TubeletError(f"{path}: not weights that `tubelet train` wrote, or damaged") from None
    return networks.eval()
