"""A generated clip and ways to track it. As a script, it records their results: see README.md."""

import json
from pathlib import Path

import numpy as np

import tubelet

BUNDLE, RESULTS = Path(__file__).with_name("bundle"), Path(__file__).with_name("results.json")
RATE, CUT, SIDE = 10, 30, 48
# The frames that each takes, and its options. That commit's default min_score for given detections was 0.9.
CASES = {
    "live": (38, {"mode": "live", "min_score": 0.9}),
    "clip": (38, {"mode": "clip", "min_score": 0.9}),
    "ends_on_a_keyframe": (29, {"mode": "clip", "every": 4, "min_score": 0.9}),
    "options": (16, {"mode": "live", "budget": 0.5, "min_score": 0.5, "classes": ["car"]}),
    "follow": (10, {"follow": [[10, 20, 58, 68], [250, 36, 298, 84]]}),
}


def clip(count):
    """Images and detections. Two blocks cross, a third comes late, one is scored low, and there is a cut."""
    random = np.random.RandomState(0)  # its numbers are the same in every NumPy
    backgrounds = [random.randint(low, low + 90, (6, 8, 3)).repeat(40, 0).repeat(40, 1) for low in (20, 150)]
    blocks = random.randint(0, 256, (4, 6, 6, 3)).repeat(SIDE // 6, 1).repeat(SIDE // 6, 2)
    starts = np.array([[10, 20], [250, 36], [30, 170], [200, 120]])
    speeds = np.array([[5, 0], [-5, 0], [2, -1], [1, 1]])
    scores, classes = np.float32([0.99, 0.97, 0.95, 0.7]), np.array([0, 2, 0, 2])
    for index in range(count):
        image = backgrounds[index >= CUT].astype(np.uint8)
        present = np.array([True, index < CUT, index >= 7, index < CUT])
        corners = (starts + speeds * index)[present]
        for (x, y), block in zip(corners, blocks[present], strict=True):
            image[y : y + SIDE, x : x + SIDE] = block
        boxes = np.hstack([corners, corners + SIDE]).astype(np.float32)
        yield image, tubelet.Detections(boxes, scores[present], classes[present])


def track(case):
    """Each frame in plain data. An object is its id, class, score, box, and whether it was detected."""
    count, options = CASES[case]
    engine = tubelet.Engine(BUNDLE, backend="cpu", threads=1)
    following = options.get("follow")
    stream = engine.follow(following) if following else engine.stream(detector=False, **options)
    frames = []
    for index, (image, detections) in enumerate(clip(count)):
        frames += stream.push(image, time=index / RATE, detections=detections)
    return [
        {
            "index": f.index,
            "keyframe": f.keyframe,
            "objects": np.column_stack([f.ids, f.class_ids, f.scores, f.boxes, f.detected]).round(3).tolist(),
            "ended_ids": f.ended_ids.tolist(),
        }
        for f in frames + stream.flush()
    ]


def assert_as_recorded(frames, case):
    recorded = json.loads(RESULTS.read_text())[case]
    assert sum(len(frame["objects"]) for frame in recorded) > len(recorded)
    for frame, then in zip(frames, recorded, strict=True):
        for name in ("index", "keyframe", "ended_ids"):
            assert frame[name] == then[name], (name, then["index"])
        ours, theirs = (np.reshape([row[:8] for row in each["objects"]], (-1, 8)) for each in (frame, then))
        assert ours[:, [0, 1, 7]].tolist() == theirs[:, [0, 1, 7]].tolist(), then["index"]
        np.testing.assert_allclose(ours[:, 2], theirs[:, 2], rtol=0, atol=2e-3)
        np.testing.assert_allclose(ours[:, 3:7], theirs[:, 3:7], rtol=0, atol=0.1)


if __name__ == "__main__":
    RESULTS.write_text(json.dumps({case: track(case) for case in CASES}, separators=(",", ":")) + "\n")
