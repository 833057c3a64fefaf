import av
import pytest
import torch
from safetensors.torch import load_file, save_file

import tubelet
from tests.engine.scenes import Scene
from tubelet.cli.main import main
from tubelet.errors import TubeletError
from tubelet.training import adaptation, dataset, loader, loop, sources
from tubelet.training.run import train
from tubelet.training.start import load_start

SCENE = Scene(count=2, columns=2, speed=1.5)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(sources, "GENERATED", 1)
    monkeypatch.setattr(dataset, "TEXTURES", 4)
    monkeypatch.setattr(loader, "REPLAY_AFTER", 1)


def film(path, count):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "10"}, width=160, height=80)
        for index in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(SCENE.image(index))))
        container.mux(stream.encode())


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    film(folder / "video.mp4", 20)
    (folder / "seqinfo.ini").write_text("[Sequence]\nframeRate=25\nseqLength=20\nimWidth=160\nimHeight=80\n")
    rows = [(i + 1, n + 1, x + 1, y + 1) for i in range(20) for n, (x, y, *_) in enumerate(SCENE.boxes(i))]
    (folder / "gt").mkdir()
    (folder / "gt/gt.txt").write_text("".join(f"{f},{n},{x},{y},36,36,1,-1,-1,-1\n" for f, n, x, y in rows))
    return folder


def test_a_run_that_was_interrupted_ends_as_one_that_was_not(sequence, tmp_path, monkeypatch):
    recipe = {"steps": 3, "batch": 5, "seed": 7}
    whole = load_file(train([sequence], tmp_path / "whole", **recipe))
    save = loop._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(loop, "_save", save_and_stop)
        train([sequence], tmp_path / "broken", **recipe)
    resumed = load_file(train([sequence], tmp_path / "broken", **recipe))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    with pytest.raises(TubeletError, match="repeat those, or train into a new folder"):
        train([sequence], tmp_path / "broken", **{**recipe, "seed": 8})


def test_a_run_is_not_resumed_with_other_data_or_weights(tmp_path):
    for name, count in (("one", 2), ("other", 3)):
        (tmp_path / name).mkdir()
        film(tmp_path / name / "yard.mp4", count)
    weights = train([tmp_path / "one"], tmp_path / "run", steps=1, batch=5)
    for folder, start in (("other", None), ("one", weights)):
        with pytest.raises(TubeletError, match="began with other data, weights or seed"):
            train([tmp_path / folder], tmp_path / "run", start=start, steps=1, batch=5)


def test_a_checkpoint_is_a_start_even_if_it_holds_networks_that_are_gone(tmp_path):
    weights = load_file(adaptation.SHIPPED / adaptation.WEIGHTS)
    tensors = {f"model/{name}": value for name, value in {**weights, "gone.bias": torch.ones(1)}.items()}
    path, notes = tmp_path / loop.CHECKPOINT, {"done": "1", "schedule": "{}"}
    save_file({**tensors, "optimiser/adam.0.step": torch.ones(1)}, path, notes)
    assert all(torch.equal(value, weights[name]) for name, value in load_start(path).state_dict().items())
    save_file({"model/gone.bias": torch.ones(1)}, path, notes)
    with pytest.raises(TubeletError, match="a checkpoint of another model"):
        load_start(path)


def test_adapting_with_another_detector_labels_again(tmp_path):
    film(tmp_path / "yard.mp4", 6)
    for name, found, message in (
        ("blind", tubelet.Detections([], [], []), "the detector found nothing"),
        ("keen", SCENE.detections(0), "no object stays for 20 of its 2 frames.*add a longer clip"),
    ):
        engine = tubelet.Engine(backend="cpu", threads=1, detector=lambda image, found=found: found)
        with pytest.raises(TubeletError, match=message):
            adaptation.adapt(tmp_path, tmp_path / "run", engine, detector=name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to train on"),
        (["."], "not a folder with MOTChallenge sequences"),
        (["--from-video", "."], "not a folder with videos"),
        ([".", "--from-video", "."], "give no other data"),
        ([".", "--frames", "90"], "belong to --from-video"),
        ([".", "--seed", "-1"], "give a number from 0"),
        ([".", "--weights", "none.safetensors"], "cannot be read"),
    ],
)
def test_refusals(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", *arguments, "--out", "run"]) == 1
    assert message in capsys.readouterr().err
