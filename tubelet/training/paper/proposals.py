"""Static proposals that come from outside the networks."""

from functools import lru_cache
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tubelet.errors import TubeletError
from tubelet.media.mot import Rows
from tubelet.media.results import read_results
from tubelet.training.paper.video import Video


def from_file(folder: Path, video: Video, frame: int) -> Tensor:
    """A frame's boxes (N, 4) in `folder`'s NAME.txt or NAME.jsonl, best first, at the video's scale."""
    rows = _read(folder, video.sequence.name).on_frame(frame)
    return torch.from_numpy(rows.boxes[np.argsort(-rows.scores, kind="stable")] * video.scale)


def selective_search(image: Tensor) -> Tensor:
    """Uijlings et al., in its fast mode. image: (3, H, W) uint8, RGB. Returns (N, 4) corners."""
    try:
        contrib = import_module("cv2").ximgproc
    except (ImportError, AttributeError):
        raise TubeletError(
            "selective search needs OpenCV's contrib build; give --proposals, or in a clone run "
            'pip uninstall opencv-python, then pip install ".[search]"'
        ) from None
    search = contrib.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(image.flip(0).permute(1, 2, 0).contiguous().numpy())
    search.switchToSelectiveSearchFast()
    found = torch.from_numpy(np.unique(search.process(), axis=0)).float()  # its own order is random
    return torch.cat([found[:, :2], found[:, :2] + found[:, 2:]], 1)


@lru_cache(maxsize=32)
def _read(folder: Path, name: str) -> Rows:
    for path in (folder / f"{name}.txt", folder / f"{name}.jsonl"):
        if path.is_file():
            return read_results(path)
    raise TubeletError(
        f"{folder}: has no {name}.txt or {name}.jsonl; each sequence needs a file of proposals"
    )
