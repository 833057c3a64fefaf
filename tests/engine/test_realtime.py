"""The detector beside the per-frame path. Each test says when the detector may finish, so none is timed."""

import threading

import numpy as np
import pytest

from tests.engine.scenes import Scene, play
from tubelet import Engine, TubeletError
from tubelet.engine import realtime


class Held:
    """A detector that answers when it is let."""

    def __init__(self):
        self.scene, self.allowed = Scene(speed=2), threading.Semaphore(0)
        self.engine = Engine(backend="cpu", threads=1, detector=self)

    def __call__(self, image):
        assert self.allowed.acquire(timeout=60)
        return self.scene.detect(image)

    def answer(self):
        self.allowed.release()
        self.engine._worker.submit(int).result()

    def push(self, stream, indices):
        buffer, frames = self.scene.image(0), []
        for index in indices:
            buffer[:] = self.scene.image(index)  # as a capture library does
            frames += stream.push(buffer, time=index / 25)
        return frames


@pytest.fixture
def held():
    held = Held()
    yield held
    held.allowed.release(99)


def test_a_late_result_is_carried_to_where_it_would_be_had_it_come_at_once(held):
    stream = held.engine.stream(every=50, realtime=True)
    waiting = held.push(stream, range(9))
    held.answer()
    *catching_up, last = held.push(stream, range(9, 13))

    held.allowed.release()
    expected = play(held.engine.stream(every=50), held.scene, 13, given=False)[-1]
    assert [(f.index, f.keyframe, len(f)) for f in waiting] == [(i, i == 0, 0) for i in range(9)]
    assert [len(frame) for frame in catching_up][1:] == [3, 3]
    assert last.ids.tolist() == [1, 2, 3]
    assert abs(last.boxes - expected.boxes).max() < 4
    assert abs(last.boxes - held.scene.boxes(12)).mean() < abs(last.boxes - held.scene.boxes(0)).mean() / 2
    assert not last.detected.any()


def test_tracks_go_on_while_the_detector_is_busy_and_keyframes_wait_for_it(held):
    stream = held.engine.stream(every=2, realtime=True)
    held.push(stream, [0])
    held.answer()
    frames = held.push(stream, range(1, 7))
    held.answer()
    frames += held.push(stream, [7, 8, 9])
    assert [frame.index for frame in frames if frame.keyframe] == [2, 8]
    assert {tuple(frame.ids) for frame in frames} == {(1, 2, 3)}


def test_a_detector_that_hangs_costs_bounded_memory(held, monkeypatch):
    monkeypatch.setattr(realtime, "MOST_FRAMES", 6)
    held.scene.speed = 0.5
    stream = held.engine.stream(every=2, realtime=True)
    held.push(stream, range(20))
    kept = [each.index for _, each in stream._late.backlog]
    assert len(kept) <= 6
    assert kept[0] < 8 < 16 < kept[-1]
    held.answer()
    assert len(held.push(stream, range(20, 24))[-1]) == 3


def test_a_reset_forgets_the_result_on_its_way(held):
    stream = held.engine.stream(realtime=True)
    held.push(stream, [0])
    held.answer()
    stream.reset()
    assert [(frame.keyframe, len(frame)) for frame in held.push(stream, [0, 1])] == [(True, 0), (False, 0)]


def test_the_detectors_error_reaches_the_caller():
    engine = Engine(backend="cpu", detector=lambda image: None)
    stream, image = engine.stream(realtime=True), np.zeros((32, 32, 3), np.uint8)
    stream.push(image)
    engine._worker.submit(int).result()
    with pytest.raises(TubeletError, match="detections: got NoneType"):
        stream.push(image)
    with pytest.raises(TubeletError, match="choose live mode"):
        engine.stream(mode="clip", realtime=True)
