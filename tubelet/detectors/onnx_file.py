"""A detector in an ONNX file, run by ONNX Runtime."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.boxes import iou
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import CPU, open_session
from tubelet.detectors import layouts
from tubelet.detectors.base import Image, OwnDetector
from tubelet.detectors.canvas import to_frame
from tubelet.detectors.names import stored_labels
from tubelet.errors import TubeletError
from tubelet.frame import Detections

DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
USUAL_SIDE = 640
MOST_CANDIDATES = 10_000
UNUSED = "N/A"  # the name of a class id that has no class
COCO_IDS = [i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


class OnnxDetector(OwnDetector):
    def __init__(
        self,
        path: Path,
        names: tuple[str, ...] | None = None,
        size: int | None = None,
        threads: int = 1,
        providers: Sequence[Any] = CPU,
    ) -> None:
        """names: by the model's class ids, in place of its own; size: its input's longer side."""
        self.path = path
        self._session = open_session(path, providers, threads, mend="export the model to ONNX again")
        metadata, inputs = self._session.get_modelmeta().custom_metadata_map, self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in DTYPES else []
        if len(shape) != 4 or shape[1] != 3 or (isinstance(shape[0], int) and shape[0] != 1):
            raise self._unknown(self._session.get_outputs())
        free = not all(isinstance(side, int) for side in shape[2:])
        if size and not free and abs(size - max(shape[2:])) > 16:  # sizes are rounded to the stride
            raise TubeletError(
                f"{path}: takes only {shape[3]}x{shape[2]} pixels; export it at {size}, or with free sizes"
            )
        side = size or max(map(int, re.findall(r"\d{2,4}", metadata.get("imgsz", ""))), default=USUAL_SIDE)
        sides = (-(-side // 32) * 32,) * 2 if free else tuple(shape[2:])
        if max(sides) > 8192:
            raise self._unknown(self._session.get_outputs())
        blank = self._run(np.zeros((1, 3, *sides), np.float32))
        try:
            layout = layouts.recognise(blank, sides, free, metadata)
        except (ValueError, RecursionError):
            layout = None
        if layout is None:
            raise self._unknown(self._session.get_outputs(), blank)
        self._layout, self.min_score = layout, layout.min_score
        self.names = self._names(
            names or ("names" in metadata and stored_labels(metadata["names"], str(path)))
        )
        self.labels = tuple(dict.fromkeys(name for name in self.names if name != UNUSED))
        class_ids = {label: number for number, label in enumerate(self.labels)}
        self._class_ids = np.array([class_ids.get(name, -1) for name in self.names])

    def find(self, image: Image, whole: tuple[int, int], weakest: float) -> Detections:
        layout = self._layout
        pixels, corners = layout.canvas.draw(image, whole)
        boxes, table = layout.decode(self._run(pixels), pixels.shape[2:])
        if layout.classes is None:
            scores, columns = table.T
            if not np.isin(columns[scores > 0], np.arange(len(self.names))).all():
                raise TubeletError(
                    f"{self.path}: its last column is not one of {len(self.names)} class ids; "
                    "check that it is a YOLO export, and give all its classes with --labels FILE"
                )
            columns = np.where(scores > 0, columns, 0).astype(np.int64)
        else:
            table = table[:, : len(self.names)] * (self._class_ids >= 0)
            scores, columns = table.max(1), table.argmax(1)
        class_ids = self._class_ids[columns]
        rows = np.flatnonzero((scores > weakest) & (class_ids >= 0) & np.isfinite(boxes).all(1))
        rows = rows[np.argsort(-scores[rows], kind="stable")[:MOST_CANDIDATES]]
        if layout.nms:  # the bundle's own takes too few boxes for a crowd's repeats
            rows = rows[_survivors(boxes[rows], class_ids[rows], layout.nms)]
        return Detections(to_frame(boxes[rows], corners, image), scores[rows], class_ids[rows])

    def _run(self, pixels: NDArray[np.float32]) -> layouts.Outputs:
        (spec,) = self._session.get_inputs()
        try:
            values = self._session.run(None, {spec.name: pixels.astype(DTYPES[spec.type], copy=False)})
            names = [output.name for output in self._session.get_outputs()]
            return {name: np.asarray(value, np.float32) for name, value in zip(names, values, strict=True)}
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            raise TubeletError(
                f"{self.path}: fails on {pixels.shape[3]}x{pixels.shape[2]} pixels "
                f"({' '.join(str(error).split())[-200:]}); give a --detector-size that it takes"
            ) from None

    def _names(self, names: Any) -> tuple[str, ...]:
        """By the model's class ids. Without any, as many classes as COCO has are taken to be COCO's."""
        count, spare = self._layout.classes, self._layout.background
        if not names and count in (len(COCO_IDS), COCO_IDS[-1] + 1):
            coco = Bundle.open().manifest.labels
            by_id = dict(zip(COCO_IDS, coco, strict=True))
            return coco if count == len(coco) else tuple(by_id.get(i, UNUSED) for i in range(count))
        if not names:
            raise TubeletError(f"{self.path}: holds no class names; give them with --labels FILE, one a line")
        if count not in (None, len(names), len(names) + spare):
            raise TubeletError(f"{self.path}: has {count} classes, not {len(names)}; give one label for each")
        return tuple(names)

    def _unknown(self, outputs: Sequence[Any], values: layouts.Outputs | None = None) -> TubeletError:
        takes = ", ".join(f"{each.name} {each.type} {each.shape}" for each in self._session.get_inputs())
        gives = ", ".join(f"{o.name} {list(values[o.name].shape) if values else o.shape}" for o in outputs)
        return TubeletError(
            f"{self.path}: unknown layout (it takes {takes}, and gives {gives}); "
            f"give a detection model from {layouts.KNOWN}, or wrap it in a callable in Python"
        )


def _survivors(boxes: NDArray[np.float32], class_ids: NDArray[np.int64], threshold: float) -> list[int]:
    """Greedy suppression within each class. The boxes are best first."""
    kept, left = [], np.arange(len(boxes))
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        left = left[
            (iou(boxes[best, None], boxes[left])[0] <= threshold) | (class_ids[left] != class_ids[best])
        ]
    return kept
