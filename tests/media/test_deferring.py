"""Frames that no other refers to are decoded only when read, and then are what they would have been."""

import av
import numpy as np
import pytest

import tubelet
from tests.engine.scenes import MODES, Scene, all_ids
from tubelet.media import deferring

COUNT = 130
ENCODINGS = {
    "pyramid.mp4": "b-pyramid=normal",
    "flat.mkv": "b-pyramid=none",
    "open.mp4": "open-gop=1",
    "interlaced.mov": "interlaced=1",
    "slices.mp4": "slices=3:aud=1:repeat-headers=1:colormatrix=bt709",
}


def film(path, settings="", scene=None):
    scene = scene or Scene(count=2, columns=2, speed=0.5)
    options = {"crf": "12", "x264-params": f"keyint=50:bframes=3:b-adapt=0:scenecut=0:{settings}"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, options, width=160, height=80)
        for index in range(COUNT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene.image(index))))
        container.mux(stream.encode())
    return scene


def deferred(path):
    source = tubelet.open_source(path)
    source.defers = True
    return source.pictures()


@pytest.fixture
def recovered(monkeypatch):
    calls, recover = [], deferring.Deferrer._recover
    monkeypatch.setattr(deferring.Deferrer, "_recover", lambda *given: calls.append(1) or recover(*given))
    return calls


@pytest.mark.parametrize("order", ["at once", "afterwards", "shuffled"])
@pytest.mark.parametrize("name", ENCODINGS)
def test_deferred_frames_have_their_own_times_and_pixels(tmp_path, recovered, name, order):
    film(path := tmp_path / name, ENCODINGS[name])
    plain = list(tubelet.open_source(path).pictures())
    pictures = deferred(path) if order == "at once" else list(deferred(path))
    if order == "shuffled":
        np.random.default_rng(0).shuffle(pictures)
    seen = []
    for picture in pictures:
        assert picture.time == plain[picture.index].time
        assert np.array_equal(picture.image, plain[picture.index].image)
        seen.append(picture.index)
    assert sorted(seen) == list(range(COUNT))
    assert 0 < len(recovered) < 8 if order == "at once" else len(recovered) > COUNT / 4


def tracked(path, scene, **options):
    rows = [(i + 1, *box) for i in range(COUNT) for box in scene.boxes(i)]
    file = path.with_suffix(".txt")
    file.write_text("".join(f"{i},-1,{x + 1},{y + 1},36,36,0.9,-1,-1,-1\n" for i, x, y, *_ in rows))
    return tubelet.track(path, detections=file, backend="cpu", threads=1, **options)


@MODES
def test_results_are_the_same_whether_or_not_the_pictures_are_read(tmp_path, recovered, mode):
    scene = film(path := tmp_path / "blocks.mp4")
    unread = list(tracked(path, scene, mode=mode, images=False))
    assert len(recovered) <= 1  # the last frame
    read = [frame for frame in tracked(path, scene, mode=mode) if frame.image.any()]
    assert all_ids(unread) == {1, 2}
    for ours, theirs in zip(unread, read, strict=True):
        assert ours.keyframe == theirs.keyframe and np.array_equal(ours.boxes, theirs.boxes)


def test_fast_objects_and_a_fixed_rate_get_the_frames_that_they_need(tmp_path):
    scene = film(path := tmp_path / "blocks.mp4", scene=Scene(count=2, columns=2, speed=20))
    assert sum(frame.keyframe for frame in tracked(path, scene, mode="live", effort=4)) > 0.9 * COUNT
    keyframes = [frame.index for frame in tracked(path, scene, mode="live", every=5) if frame.keyframe]
    assert keyframes == list(range(0, COUNT, 5))
