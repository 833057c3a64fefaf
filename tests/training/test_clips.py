import numpy as np
import pytest

from tubelet.training import actors, clips, dataset, renderer
from tubelet.training.batches import collate, replay, stack
from tubelet.training.dataset import HEIGHT, WIDTH, Dataset, Sequence
from tubelet.training.loader import SMALL


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(dataset, "TEXTURES", 2)


def black():
    return np.zeros((HEIGHT, WIDTH, 3), np.uint8)


def drawn(parts, count):
    image, owners = np.zeros((400, 400, 3), np.uint8), np.full((400, 400), -1, np.int8)
    areas, textures = np.zeros(count, np.int64), np.zeros((2, 128, 128, 3), np.int8)
    renderer.draw(image, owners, areas, parts, renderer.part_boxes(parts), textures)
    return image, owners, areas


def outline(mask):
    y, x = np.nonzero(mask)
    return [x.min(), y.min(), x.max() + 1, y.max() + 1]


def test_the_nearer_part_hides_the_farther_and_both_keep_their_areas():
    parts = np.zeros(2, renderer.PART)
    parts["centre"], parts["along"], parts["across"] = [[20, 20], [30, 20]], [10, 0], [0, 5]
    parts["square"], parts["opacity"], parts["depth"], parts["owner"] = 1, 1, [0, 1], [0, 1]
    parts["colour"] = [[200, 0, 0], [0, 100, 0]]
    image, owners, areas = drawn(parts, 2)
    assert areas.tolist() == [200, 200]
    assert outline(owners == 0) == [10, 15, 30, 25] and outline(owners == 1) == [30, 15, 40, 25]
    assert image[20, [25, 35, 45]].tolist() == [[200, 0, 0], [0, 100, 0], [0, 0, 0]]


@pytest.mark.parametrize("kind", [kind for kind in actors.KINDS if kind is not actors.PEDESTRIAN])
def test_an_actors_box_is_its_outline(kind):
    view = actors.View(np.arange(-2, 3) * 0.13, 0.3, 0.1, 0.5)
    actor = actors.make_actor(np.random.default_rng(1), Dataset([Sequence([black()])], 0), view, kind, 2, 0.7)
    for name in "centre", "along", "across":
        actor.parts[name] *= 150
    actor.parts["centre"] += 200
    for parts, box in zip(actor.parts, actor.boxes, strict=True):
        assert outline(drawn(parts, 1)[1] == 0) == pytest.approx(150 * box + 200, abs=4)


@pytest.mark.parametrize("seed", range(12))
def test_a_labelled_box_stays_on_its_object_under_the_camera_and_in_a_replay(seed, monkeypatch):
    monkeypatch.setattr(clips, "develop", lambda *_: None)
    monkeypatch.setattr(clips, "draw", lambda *_: None)
    monkeypatch.setattr(clips, "veil", lambda *_: None)
    images, boxes = [black() for _ in range(20)], np.array([350, 230, 400, 290]) + np.c_[:20] * [2, 1, 2, 1]
    for image, (x0, y0, x1, y1) in zip(images, boxes, strict=True):
        image[y0:y1, x0:x1] = 255
    sequence = Sequence(images, np.arange(20), np.zeros(20, int), boxes / ([WIDTH, HEIGHT] * 2), 10.0)
    rng = np.random.default_rng(seed)
    clip = clips.make_clip(rng, Dataset([sequence], 0), SMALL, 3)
    for each in stack([clip]), replay(rng, stack([clip])):
        images, boxes, visibility, _ = (part.numpy() for part in each)
        for image, box in zip(images[:, 0], boxes[:, 0, visibility.sum(0).argmax()], strict=True):
            assert outline(image[..., 0] > 127) == pytest.approx(box.clip(0, [192, 128] * 2), abs=2)


def test_an_object_that_is_unlabelled_or_has_left_the_frame_is_absent():
    boxes = np.array([[[10, 10, 50, 90], [np.nan] * 4, [190, 10, 230, 90]]] * 2)
    clip = clips.Clip(np.zeros((2, 128, 192, 3), np.uint8), boxes, np.ones((2, 3)), *[np.arange(3)] * 2)
    batch = collate(np.random.default_rng(0), stack([clip]))
    assert batch.present[:, 0].tolist() == [[True, False, False]] * 2
    assert batch.visibility[:, 0].tolist() == [[1, 0, 0]] * 2
    assert all(tensor.isfinite().all() for tensor in batch)
