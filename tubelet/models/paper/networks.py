"""Every trained weight of the `paper` preset, and its checkpoint."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from tubelet.bundles.schema import build
from tubelet.errors import TubeletError
from tubelet.models.paper.backbones import Backbone
from tubelet.models.paper.heads import Heads, TubeletClassifier
from tubelet.models.paper.rpn import Rpn
from tubelet.models.paper.settings import PaperSettings
from tubelet.models.paper.tpn import Tpn
from tubelet.models.paper.track_rnn import TrackRnn


class PaperNetworks(nn.Module):
    """The static detector, and the parts that `settings` says were trained on top of it."""

    def __init__(self, settings: PaperSettings, imagenet: Path | bool = False) -> None:
        super().__init__()
        self.settings = s = settings
        self.base = Backbone(s, imagenet)
        self.heads = Heads(self.base.features, len(s.labels))
        if s.rpn:
            self.rpn = Rpn(self.base.channels, s.stride)
        if s.regressor:
            self.tpn = Tpn(s)
        if s.temporal:
            self.classifier = TubeletClassifier(
                self.base.features, s.units, len(s.labels), decoder=s.temporal == "ed-lstm"
            )
        if s.track_rnn:
            self.track_rnn = TrackRnn(self.base)


def save_paper(networks: PaperNetworks, path: Path) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in networks.state_dict().items()}
    save_file(weights, path, {"paper": json.dumps(asdict(networks.settings))})


def is_paper(path: Path) -> bool:
    try:
        return "paper" in _notes(path)
    except (OSError, SafetensorError):
        return False


def load_paper(path: Path) -> PaperNetworks:
    try:
        networks = PaperNetworks(build(PaperSettings, json.loads(_notes(path)["paper"])))
        networks.load_state_dict(load_file(path))
    except OSError:
        raise TubeletError(f"{path}: cannot be read; give the weights.safetensors of a run") from None
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise TubeletError(
            f"{path}: not weights that `tubelet train --preset paper` wrote, or damaged"
        ) from None
    return networks.eval()


def _notes(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata() or {}
