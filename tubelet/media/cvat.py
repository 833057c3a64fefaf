"""Writes CVAT for video 1.1, which keeps tracks and their classes."""

import io
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from tubelet.frame import Frame
from tubelet.media.source import Source

MOST_HELD = 250  # of a track's boxes in memory


@dataclass
class _Track:
    label: str = ""
    corners: str = ""
    boxes: list[str] = field(default_factory=list)
    stored: list[tuple[int, int]] = field(default_factory=list)  # where its earlier boxes are: start, length

    def add(self, frame: int, outside: bool) -> None:
        self.boxes.append(
            f'<box frame="{frame}" keyframe="1" outside="{outside:d}" occluded="0" {self.corners}/>\n'
        )


class CvatWriter:
    """Holds each track until it ends, since the format lists boxes by track."""

    def __init__(self, path: Path, source: Source) -> None:
        self._path, self._source = path, source
        self._finished = tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent)  # noqa: SIM115
        self._store = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._tracks: dict[int, _Track] = {}
        self._shown: set[int] = set()
        self._ended: list[int] = []
        self._labels: set[str] = set()
        self._length = 0

    def write(self, frame: Frame) -> None:
        ids = frame.ids.tolist()
        for id in self._shown.difference(ids):  # or CVAT would show its box from here on
            self._tracks[id].add(frame.index, outside=True)
        self._put(self._ended)
        for id, label, (x0, y0, x1, y1) in zip(ids, frame.labels.tolist(), frame.boxes.tolist(), strict=True):
            track = self._tracks.setdefault(id, _Track())
            track.label, track.corners = label, f'xtl="{x0:.2f}" ytl="{y0:.2f}" xbr="{x1:.2f}" ybr="{y1:.2f}"'
            track.add(frame.index, outside=False)
            if len(track.boxes) >= MOST_HELD:
                start = self._store.seek(0, io.SEEK_END)
                track.stored.append((start, self._store.write("".join(track.boxes).encode())))
                track.boxes.clear()
        self._shown, self._ended, self._length = set(ids), frame.ended_ids.tolist(), frame.index + 1

    def close(self) -> None:
        with self._finished, self._store, self._path.open("w", encoding="utf-8") as file:
            self._put(sorted(self._tracks))
            labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in sorted(self._labels))
            file.write(
                '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
                f"<meta><task><size>{self._length}</size><mode>interpolation</mode><labels>{labels}</labels>"
                f"<original_size><width>{self._source.width}</width><height>{self._source.height}</height>"
                "</original_size></task></meta>\n"
            )
            self._finished.seek(0)
            shutil.copyfileobj(self._finished, file)
            file.write("</annotations>\n")

    def _put(self, ids: list[int]) -> None:
        for id in ids:
            if track := self._tracks.pop(id, None):
                self._labels.add(track.label)
                self._finished.write(f'<track id="{id}" label={quoteattr(track.label)} source="auto">\n')
                for start, length in track.stored:
                    self._store.seek(start)
                    self._finished.write(self._store.read(length).decode())
                self._finished.writelines([*track.boxes, "</track>\n"])
