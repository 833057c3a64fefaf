"""Writes CVAT for video 1.1, which keeps tracks and their classes."""

import io
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from tubelet.analytics.occlusion import Occlusion
from tubelet.frame import Frame
from tubelet.media.interpolation import Segment
from tubelet.media.source import Source

MOST_HELD = 250  # of a track's boxes in memory


class _Box(NamedTuple):
    frame: int
    corners: list[float]
    occluded: bool
    outside: bool = False


class _Track:
    """A box is a keyframe only if the boxes after the last keyframe could not be interpolated without it."""

    def __init__(self) -> None:
        self.label = ""
        self.lines: list[str] = []
        self.stored: list[tuple[int, int]] = []  # where its earlier lines are: start, length
        self.last: _Box | None = None  # not yet among the lines
        self._segment: Segment | None = None  # from the last keyframe

    def add(self, box: _Box) -> None:
        if last := self.last:
            shown = not (box.outside or last.outside)
            skipped = shown and self._segment and self._segment.extends(last[:2], box[:2])
            self._settle(last, keyframe=not skipped)
            if not shown or box.occluded != last.occluded:
                self._segment = None  # so this box will be one
        self.last = box

    def finish(self) -> None:
        assert self.last
        self._settle(self.last, keyframe=True)

    def _settle(self, box: _Box, keyframe: bool) -> None:
        if keyframe:
            self._segment = Segment(box[:2])
        corners = 'xtl="{:.2f}" ytl="{:.2f}" xbr="{:.2f}" ybr="{:.2f}"'.format(*box.corners)
        flags = f'keyframe="{keyframe:d}" outside="{box.outside:d}" occluded="{box.occluded:d}"'
        self.lines.append(f'<box frame="{box.frame}" {flags} {corners}/>\n')


class CvatWriter:
    """Holds each track until it ends, since the format lists boxes by track."""

    def __init__(self, path: Path, source: Source) -> None:
        self._path, self._source = path, source
        self._finished = tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent)  # noqa: SIM115
        self._store = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._tracks: defaultdict[int, _Track] = defaultdict(_Track)
        self._occlusion = Occlusion()
        self._shown: set[int] = set()
        self._ended: list[int] = []
        self._labels: set[str] = set()
        self._length = 0

    def write(self, frame: Frame) -> None:
        ids = frame.ids.tolist()
        self._leave(self._shown.difference(ids), frame.index)
        self._put(self._ended)
        # CVAT does not stretch pixels that are not square.
        boxes = (frame.boxes.astype(float).round(2) / (self._source.stretch * 2)).tolist()
        objects = zip(ids, frame.labels.tolist(), boxes, self._occlusion.update(frame), strict=True)
        for id, label, corners, hidden in objects:
            track = self._tracks[id]
            track.label = label
            track.add(_Box(frame.index, corners, hidden))
            if len(track.lines) >= MOST_HELD:
                start = self._store.seek(0, io.SEEK_END)
                track.stored.append((start, self._store.write("".join(track.lines).encode())))
                track.lines.clear()
        self._shown, self._ended, self._length = set(ids), frame.ended_ids.tolist(), frame.index + 1

    def close(self) -> None:
        with self._finished, self._store, self._path.open("w", encoding="utf-8") as file:
            source = self._source
            if source.known_length > self._length:  # the video goes on after the part that was tracked
                self._leave(self._shown, self._length)
                self._length += 1
            self._put(sorted(self._tracks))
            width, height = round(source.width / source.stretch[0]), round(source.height / source.stretch[1])
            labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in sorted(self._labels))
            file.write(
                '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
                f"<meta><task><size>{self._length}</size><mode>interpolation</mode><labels>{labels}</labels>"
                f"<original_size><width>{width}</width><height>{height}</height>"
                "</original_size></task></meta>\n"
            )
            self._finished.seek(0)
            shutil.copyfileobj(self._finished, file)
            file.write("</annotations>\n")

    def _leave(self, ids: set[int], frame: int) -> None:
        """Or CVAT would show their boxes from here on."""
        for track in map(self._tracks.__getitem__, ids):
            assert track.last
            track.add(track.last._replace(frame=frame, outside=True))

    def _put(self, ids: list[int]) -> None:
        for id in ids:
            if track := self._tracks.pop(id, None):
                track.finish()
                self._labels.add(track.label)
                self._finished.write(f'<track id="{id}" label={quoteattr(track.label)} source="auto">\n')
                for start, length in track.stored:
                    self._store.seek(start)
                    self._finished.write(self._store.read(length).decode())
                self._finished.writelines([*track.lines, "</track>\n"])
