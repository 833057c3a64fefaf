import json

import numpy as np
import pytest

from tests.engine.backends.emulated import BoundBackend
from tests.engine.backends.recording import Recorder, assert_replays
from tests.media.clips import write_video
from tests.paper import toy
from tests.serving.servers import encode, records, running, until_closed
from tests.serving.staged import wait_for
from tubelet import Engine, track
from tubelet.bench.paper import time_clip
from tubelet.boxes import paired_iou
from tubelet.cli.bench import report
from tubelet.cli.main import main
from tubelet.engine.backends.plans import Planner
from tubelet.engine.backends.select import open_backend
from tubelet.errors import TubeletError
from tubelet.media.writers import json_line
from tubelet.models.paper.networks import load_paper
from tubelet.serving.server.settings import Limits, Settings


@pytest.fixture(scope="module")
def engine(bundle):
    return Engine(bundle.folder, backend="cpu", precision="fp32", threads=1)


@pytest.fixture(scope="module")
def calls(bundle, engine, sequence):
    recorder = Recorder(engine.backend)
    list(track(sequence, engine=Engine(bundle.folder, backend=recorder)))
    return recorder.calls


def assert_follows_the_squares(frames):
    assert [frame.index for frame in frames] == list(range(toy.FRAMES))
    tracks = {label: set() for label in toy.LABELS}
    for frame in frames:
        order = frame.class_ids.argsort()
        assert tuple(frame.labels[order]) == toy.LABELS
        assert paired_iou(frame.boxes[order], toy.boxes(frame.index)).min() > 0.6
        for label, number in zip(frame.labels, frame.ids, strict=True):
            tracks[label].add(number)
    assert sorted(map(list, tracks.values())) == [[1], [2]]


@pytest.mark.parametrize(("backend", "precision"), [("cpu", "fp32"), ("cpu", "int8"), ("torch", "fp32")])
def test_a_trained_checkpoint_keeps_each_id_from_clip_to_clip(bundle, sequence, backend, precision):
    run = track(sequence, bundle=bundle.folder, backend=backend, precision=precision, threads=1)
    assert_follows_the_squares(list(run))


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["torch", "cuda", "tensorrt"])
def test_on_a_gpu(bundle, sequence, backend):
    try:
        engine = Engine(bundle.folder, backend=backend)
    except TubeletError as error:
        pytest.skip(str(error))
    assert_follows_the_squares(list(track(sequence, engine=engine)))


def test_the_gpu_back_ends_loop_and_kernels_agree_with_the_cpu(bundle, calls):
    assert_replays(BoundBackend(bundle), calls, 1e-3)


def test_the_torch_back_end_agrees_with_the_cpu(bundle, calls):
    assert_replays(open_backend(bundle, "torch", "fp32"), calls, 1e-3)


@pytest.mark.filterwarnings("ignore:.*no-ops in TensorRT-RTX")
def test_tensorrt_builds_every_dense_stage(bundle, tmp_path):
    planner = Planner(pytest.importorskip("tensorrt_rtx"), bundle, "fp16", tmp_path)
    for name, stage in bundle.manifest.stages.items():
        if not stage.kernel:
            plan = planner.build(name)
            assert all(f"{output}_out".encode() in plan for output in stage.outputs)


def test_shorter_gaps_and_a_file_of_anchors(engine, sequence, tmp_path):
    with (anchors := tmp_path / "anchors.jsonl").open("w") as file:
        for frame in range(toy.FRAMES):
            objects = [{"label": "car", "score": 1, "box": box} for box in toy.boxes(frame).tolist()]
            print(json.dumps({"frame": frame, "objects": objects}), file=file)
    frames = list(track(sequence, engine=engine, every=2, detections=anchors))
    assert [frame.index for frame in frames if frame.keyframe] == [0, 2, 4, 6, 7]
    assert_follows_the_squares(frames)


def test_the_server_gives_the_results_of_a_single_run(bundle, engine, tmp_path, monkeypatch):
    monkeypatch.setattr("tubelet.serving.server.memory.resident_bytes", lambda: 0)  # this process holds more
    images = [toy.image(frame) for frame in range(toy.FRAMES)]
    video, stream = write_video(tmp_path / "squares.mkv", images), engine.stream(mode="clip")
    pushed = [frame for t, image in enumerate(images) for frame in stream.push(image, time=t / 25)]
    assert_follows_the_squares(pushed := pushed + stream.flush())
    settings = Settings("127.0.0.1", 0, None, (), (), Limits(), None)
    with running(
        settings, lambda: Engine(bundle.folder, backend="cpu", precision="fp32", threads=1)
    ) as server:
        wait_for(lambda: server.get("/readyz").is_success)
        assert server.track(video).text == "".join(map(json_line, track(video, engine=engine)))
        assert "cannot run live" in server.track(video, mode="live").json()["error"]
        with server.socket("mode=clip&fps=25") as socket:
            for message in [*map(encode, images), json.dumps({"end": True})]:
                socket.send(message)
            assert until_closed(socket) == (records("".join(map(json_line, pushed))), 1000)


def test_classes_filter_the_tracks(engine, sequence):
    frames = track(sequence, engine=engine, classes=["dog"])
    assert [frame.labels.tolist() for frame in frames] == [["dog"]] * toy.FRAMES


@pytest.mark.parametrize("shape", [(96, 64), (17, 301), (200, 200)])
def test_frames_of_any_aspect_come_back_in_order(engine, shape):
    with engine.stream(mode="clip") as stream:
        frames = [each for _ in range(6) for each in stream.push(np.zeros((*shape, 3), np.uint8))]
        assert [frame.index for frame in frames + stream.flush()] == list(range(6))


def test_what_the_preset_cannot_do_is_refused(engine):
    with pytest.raises(TubeletError, match="cannot run live; track in clip mode"):
        engine.stream(mode="live")
    with pytest.raises(TubeletError, match="from 1 to 4"):
        engine.stream(mode="clip", every=5)


def test_an_untrained_part_stops_the_export(detector, tpn, tmp_path, capsys):
    for weights, missing in ((detector, "tpn"), (tpn, "lstm")):
        assert main(["export", str(tmp_path / "bundle"), "--weights", str(weights)]) == 1
        assert f"has no trained {missing}" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_bench_times_the_same_work_as_its_baseline(bundle, precision):
    results = time_clip(bundle, load_paper(bundle.weights), precision, 1, True, 6)
    errors = results["error_against_fp32"]
    assert (max(errors["features_relative"], errors["most_pixels"]) < 1e-3) == (precision == "fp32")
    assert results["stages"].keys() == {*results["baseline_stages"], "tpn", "decode"}
    assert results["speedup"] == pytest.approx(results["baseline_ms_per_frame"] / results["ms_per_frame"])
    assert f"{results['ms_per_frame']:.1f}" in report(json.loads(json.dumps(results)))
