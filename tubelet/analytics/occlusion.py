"""Tells which of a frame's objects are hidden."""

from tubelet.frame import Frame


class Occlusion:
    """An object is hidden from a keyframe on which the detector misses it until it is detected again.

    One that was never detected, as in `follow`, is never hidden. Give it every frame in order.
    """

    def __init__(self) -> None:
        self._hidden: dict[int, bool] = {}  # of the tracks that have been detected

    def update(self, frame: Frame) -> list[bool]:
        ids = frame.ids.tolist()
        for id, detected in zip(ids, frame.detected.tolist(), strict=True):
            if detected or (frame.keyframe and id in self._hidden):
                self._hidden[id] = not detected
        hidden = [self._hidden.get(id, False) for id in ids]
        for id in frame.ended_ids.tolist():
            self._hidden.pop(id, None)
        return hidden
