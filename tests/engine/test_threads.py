"""Looking ahead and sharing work among threads change no result."""

import threading

import pytest

from tests.engine.scenes import Scene, contents, play
from tubelet import Engine, TubeletError
from tubelet.engine.backends.thread_pool import ThreadPool


@pytest.fixture(scope="module")
def engine():
    return Engine(backend="cpu", threads=3)


@pytest.mark.parametrize("mode", ["live", "clip"])
@pytest.mark.parametrize("roi", [None, (8, 0, 200, 70)])
def test_a_frame_that_was_looked_at_gives_the_same_results(engine, mode, roi):
    scene, options = Scene(), {"mode": mode, "every": 3, "detector": False, "roi": roi}
    stream, frames = engine.stream(**options), []
    looks = [stream.look(scene.image(i)) for i in range(7)]
    assert all(look.tensors for look in looks)
    for i, look in enumerate(looks):  # pushed every other time, so that a stale one would show
        frames += stream.push(look.image if i % 2 else look, time=i / 25, detections=scene.detections(i))
    frames += stream.flush()
    assert contents(frames) == contents(play(engine.stream(**options), scene, 7))
    assert frames[2].image is looks[2].image


@pytest.mark.parametrize("mode", ["live", "clip"])
def test_a_table_in_pieces_gives_what_the_whole_gives(engine, monkeypatch, mode):
    scene, pieces, real = Scene(count=50, columns=10), [], ThreadPool.map
    options = {"mode": mode, "every": 3, "detector": False}
    whole = play(Engine(backend="cpu", threads=1).stream(**options), scene, 5)
    monkeypatch.setattr(ThreadPool, "map", lambda *call: pieces.append(len(call[2])) or real(*call))
    assert contents(play(engine.stream(**options), scene, 5)) == contents(whole)
    assert max(pieces) == 3
    assert len(whole[-1]) == 50


def test_a_look_in_another_format_is_not_used(engine):
    scene = Scene()
    plain, misled = engine.follow(scene.boxes(0)), engine.follow(scene.boxes(0))
    for i in range(3):
        look = misled.look(scene.image(i), "bgr" if i else "rgb")
        assert contents(misled.push(look)) == contents(plain.push(scene.image(i)))


def test_a_bad_frame_is_refused_when_looked_at(engine):
    with pytest.raises(TubeletError, match="not an array"):
        engine.stream(detector=False).look(None)


def test_one_thread_does_nothing_ahead():
    image = Scene().image(0)
    assert Engine(backend="cpu", threads=1).stream(detector=False).look(image).tensors is None


def test_a_crew_keeps_the_order_and_survives_nesting():
    pool = ThreadPool(2)
    table = pool.map(lambda row: pool.map(lambda column: (row, column), range(3)), range(5))
    assert table == [[(row, column) for column in range(3)] for row in range(5)]


def test_a_crew_works_side_by_side_and_raises_a_helpers_error():
    meeting = threading.Barrier(2, timeout=10)

    def work(item):
        meeting.wait()
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        ThreadPool(2).map(work, [0, 1])
