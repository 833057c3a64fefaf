"""Plays pictures through Python as cpp/tools/replay.cpp does through C++, and compares the two."""

import numpy as np


def track(stream, pictures, rate=None, detector=False, first=0, interrupt=()):
    frames = []
    for i, picture in enumerate(pictures[first:], first):
        time, given = rate and 100 + i / rate, None if detector else picture.detections
        frames += stream.push(picture.image, format=picture.format, time=time, detections=given)
        if i in interrupt:
            frames += stream.interrupt()
    return frames + stream.flush()


def assert_same(ours, pythons, least_objects=1, first=0):
    assert len(ours) == len(pythons)
    assert sum(map(len, pythons)) >= least_objects
    for frame, python in zip(ours, pythons, strict=True):
        objects = np.reshape(frame["objects"], (-1, 9))
        assert frame["index"] == frame["tag"] - first == python.index
        assert (frame["time"], frame["keyframe"]) == (python.time, python.keyframe)
        assert objects[:, 0].tolist() == python.ids.tolist()
        assert objects[:, 1].tolist() == python.class_ids.tolist()
        assert objects[:, 7].tolist() == python.detected.tolist()
        assert objects[:, 8].tolist() == python.detection_indices.tolist()
        assert frame["ended_ids"] == python.ended_ids.tolist()
        np.testing.assert_allclose(objects[:, 2], python.scores, rtol=0, atol=1e-3)
        np.testing.assert_allclose(objects[:, 3:7], python.boxes, rtol=0, atol=0.5)
