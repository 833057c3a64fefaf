"""Reads a detector's ONNX file, runs it once, and describes it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from tubelet.bundles.sessions import open_session
from tubelet.detectors import coco, layouts
from tubelet.detectors.base import SPARE_FIRST, SPARE_LAST
from tubelet.detectors.description import Description
from tubelet.detectors.names import UNUSED, Names, checked_names, stored_labels
from tubelet.errors import TubeletError

DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
USUAL_SIDE, LARGEST_SIDE = 640, 8192
UNLABELLED = "unlabelled"  # a class id past the last of the user's labels


class OnnxFile:
    def __init__(self, path: Path, name: str, size: int | None) -> None:
        """name: as the user gave it; size: its input's longer side."""
        self.path, self.name, self._chosen = path, name, size
        self._session = open_session(path, mend="export the model to ONNX again")
        self._metadata = self._session.get_modelmeta().custom_metadata_map
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in DTYPES else []
        if len(shape) != 4 or shape[1] != 3:
            raise self._unknown()
        batch, _, *sides = (side if isinstance(side, int) else None for side in shape)
        if batch not in (None, 1):
            raise TubeletError(f"{name}: takes only batches of {batch}; export it with a batch of 1, or any")
        stored = map(int, re.findall(r"\d{2,4}", self._metadata.get("imgsz", "")))
        longer = -(-(size or max(stored, default=USUAL_SIDE)) // self._stride) * self._stride
        self.size = tuple(side or longer for side in sides)
        if size and any(sides) and abs(size - max(self.size)) > 16:  # sizes are rounded to the stride
            raise TubeletError(
                f"{name}: takes only {self.size[1]}x{self.size[0]} pixels; "
                f"export it at {size}, or with free sizes"
            )
        if max(self.size) > LARGEST_SIDE:
            raise self._unknown()
        self.outputs = self.run(1, self.size)
        small = (2 * self._stride, 4 * self._stride)
        self.free = not any(sides) and self._takes(1, small)
        self.batches = batch is None and self._takes(2, small if self.free else self.size)

    @property
    def _stride(self) -> int:
        return 64 if self._metadata.get("stride") == "64" else 32

    def run(self, batch: int, size: tuple[int, ...]) -> layouts.Outputs:
        """Its outputs for blank pictures."""
        (spec,) = self._session.get_inputs()
        try:
            values = self._session.run(None, {spec.name: np.zeros((batch, 3, *size), DTYPES[spec.type])})
            names = [output.name for output in self._session.get_outputs()]
            return {name: np.asarray(value, np.float32) for name, value in zip(names, values, strict=True)}
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            raise TubeletError(
                f"{self.name}: fails on {size[1]}x{size[0]} pixels "
                f"({' '.join(str(error).split())[-200:]}); give a --detector-size that it takes"
            ) from None

    def _takes(self, batch: int, size: tuple[int, ...]) -> bool:
        """An export may call an axis free, and yet have its size built in."""
        try:
            return all(value.shape[:1] == (batch,) for value in self.run(batch, size).values())
        except TubeletError:
            return False

    def load(self) -> tuple[onnx.ModelProto, list[Path]]:
        """The model, and the other files that it keeps weights in."""
        model = onnx.load(self.path, "protobuf", load_external_data=False)
        entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
        files = sorted({self.path.parent / entry.value for entry in entries if entry.key == "location"})
        try:
            onnx.load_external_data_for_model(model, str(self.path.parent))
        except (onnx.checker.ValidationError, OSError, ValueError) as error:
            raise TubeletError(
                f"{self.name}: its weights cannot be read ({error}); save it as one file"
            ) from None
        return model, files

    def describe(
        self, layout: str | None, labels: Names | None, assumed: tuple[str, ...] = ()
    ) -> Description:
        """assumed: the layouts to take where the file leaves a doubt."""
        try:
            found = layouts.fitting(self.outputs, self.size, self.free, self._metadata)
        except (ValueError, IndexError, RecursionError):
            found = []
        if not found:
            raise self._unknown()
        fit = " or ".join(each.layout for each in found)
        if layout and not (found := [each for each in found if each.layout == layout]):
            raise TubeletError(f"{self.name}: its outputs are not those of layout {layout}, but of {fit}")
        # RF-DETR's two are one where every slot has a name.
        named = [
            replace(each, names=self._names(each, labels)) for each in layouts.told_apart(found, self.outputs)
        ]
        named = [each for each in named if each.layout in assumed] or named
        if len({(each.canvas, each.names) for each in named}) > 1:
            raise TubeletError(f"{self.name}: {_doubt(named[0].layout)}; say which with --layout {fit}")
        description = named[0]
        if len(named) > 1:
            description = replace(description, layout="rf-detr")
        if description.canvas.size is None and not self._chosen:
            description = replace(description, canvas=replace(description.canvas, enlarge=False))
        return description

    def _names(self, description: Description, labels: Names | None) -> tuple[str, ...]:
        """By the model's class ids. Without any, as many classes as COCO has are taken to be COCO's."""
        count = layouts.class_slots(description, self.outputs)
        spare = description.layout in (SPARE_FIRST, SPARE_LAST)
        if labels:
            names = labels.for_classes(count - spare if count else None)
        elif by_id := spare and layouts.rf_detr_metadata(self._metadata).get("class_id_to_name"):
            names = checked_names(by_id, self.name).by_id
            names += (UNUSED,) * ((count or 0) - len(names))
        elif "names" in self._metadata:
            names = coco.respelled(stored_labels(self._metadata["names"], self.name).for_classes(count))
        elif count == len(coco.LABELS):
            names = coco.LABELS
        elif count == coco.CATEGORY_IDS[-1] + 1:
            known = dict(zip(coco.CATEGORY_IDS, coco.LABELS, strict=True))
            names = tuple(known.get(number, UNUSED) for number in range(count))
        else:
            raise TubeletError(f"{self.name}: holds no class names; give them with --labels FILE, one a line")
        if count is None:  # it does not say how many it has, so the user's list may be too short
            return (*names, UNLABELLED) if labels else names
        if spare and len(names) == count - 1:
            return (UNUSED, *names) if description.layout == SPARE_FIRST else (*names, UNUSED)
        if len(names) != count:
            has = f"{count - 1} classes and a spare slot" if spare else f"{count} classes"
            raise TubeletError(f"{self.name}: has {has}, not {len(names)}; give one label for each")
        return names

    def _unknown(self) -> TubeletError:
        values = getattr(self, "outputs", None)
        takes = ", ".join(f"{each.name} {each.type} {each.shape}" for each in self._session.get_inputs())
        gives = ", ".join(
            f"{each.name} {list(values[each.name].shape) if values else each.shape}"
            for each in self._session.get_outputs()
        )
        return TubeletError(
            f"{self.name}: unknown layout (it takes {takes}, and gives {gives}); "
            f"give a detection model from {layouts.KNOWN}, or wrap it in a callable in Python"
        )


def _doubt(layout: str) -> str:
    if layout == SPARE_FIRST:
        return (
            "has one class slot more than there are labels, and does not say which is spare (the first after "
            "fine-tuning RF-DETR 1.1 to 1.4.1 on a Roboflow COCO export, the last in 1.13)"
        )
    return "YOLOX and YOLOv6 both give these outputs, but take different pixels"
