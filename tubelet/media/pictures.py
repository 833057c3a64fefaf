"""Writes frames as picture files: a YOLO data set, or the pictures that a COCO file names."""

import io
import json
import re
from pathlib import Path

from PIL import Image

from tubelet.analytics.occlusion import Occlusion
from tubelet.frame import Frame
from tubelet.media.source import Source
from tubelet.media.writers import Sampler

YOLO_RATE = 1.0  # pictures a second; neighbouring frames teach a detector little
WRITTEN_NAMES = re.compile(r"\d+\.jpg|data\.yaml|images|labels|\.part")


class PicturesWriter:
    def __init__(self, folder: Path, source: Source, rate: float | None) -> None:
        self._folder, self._source, self._sampler = folder, source, Sampler(rate)
        folder.mkdir(exist_ok=True)

    def write(self, frame: Frame) -> None:
        if self._sampler.takes(frame):
            self._save(self._source.frame_name(frame.index), frame)

    def close(self) -> None:
        pass

    def _save(self, name: str, frame: Frame) -> None:
        format = Image.registered_extensions()[Path(name).suffix.lower()]
        Image.fromarray(frame.image).save(
            file := io.BytesIO(), format, **{"quality": 95} if format == "JPEG" else {}
        )
        self._put(name, file.getvalue())

    def _put(self, name: str, data: bytes) -> None:
        """Whole or not at all."""
        (self._folder / ".part").write_bytes(data)
        (self._folder / ".part").replace(self._folder / name)


class YoloWriter(PicturesWriter):
    """Ultralytics' layout. Classes are numbered as they first appear."""

    def __init__(self, folder: Path, source: Source, rate: float | None) -> None:
        super().__init__(folder, source, rate or YOLO_RATE)
        self._occlusion = Occlusion()
        self._classes: dict[str, int] = {}
        # So that the pictures of several videos can be put into one folder.
        self._prefix = re.sub(r"\W+", "-", Path(source.name).stem)[:100].strip("-") or "frame"
        for part in ("images", "labels"):
            (folder / part).mkdir()
        self._describe()

    def write(self, frame: Frame) -> None:
        hidden = self._occlusion.update(frame)
        if not self._sampler.takes(frame):
            return
        boxes = (frame.boxes.astype(float) / (frame.size * 2)).clip(0, 1).tolist()
        known, lines = len(self._classes), []
        for label, (x0, y0, x1, y1), is_hidden in zip(frame.labels.tolist(), boxes, hidden, strict=True):
            if not is_hidden and x0 < x1 and y0 < y1:
                number = self._classes.setdefault(label, len(self._classes))
                lines.append(
                    f"{number} {(x0 + x1) / 2:.6f} {(y0 + y1) / 2:.6f} {x1 - x0:.6f} {y1 - y0:.6f}\n"
                )
        if len(self._classes) > known:
            self._describe()
        name = f"{self._prefix}_{frame.index + 1:06d}"
        self._put(
            f"labels/{name}.txt", "".join(lines).encode()
        )  # first: a picture with none is taken as empty
        self._save(f"images/{name}.jpg", frame)

    def _describe(self) -> None:
        names = json.dumps(list(self._classes), ensure_ascii=False)  # JSON is YAML too
        self._put("data.yaml", f"train: images\nval: images\nnames: {names}\n".encode(errors="replace"))
