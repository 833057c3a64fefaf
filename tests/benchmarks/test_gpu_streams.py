import tubelet
from benchmarks.gpu import streams
from tubelet.bench.scene import Scene


def test_the_gpu_benchmarks_loop_tracks_the_scene_and_charges_the_detector(monkeypatch):
    monkeypatch.setattr(streams, "STREAMS", 2)
    scene, calls = Scene(160, 120, 3), []

    engine = tubelet.Engine(backend="cpu", threads=1)
    run = engine.backend.run
    monkeypatch.setattr(
        engine.backend, "run", lambda name, each: calls.append(name) if "detect" in name else run(name, each)
    )
    images = list(scene.images(streams.PERIOD))
    results = streams.time_engine(images, engine, scene, warm_up=0, frames=70)
    assert calls and list(results) == ["tracker alone", "with DETR"]
    assert {cases["2 streams, live"]["objects_per_frame"] for cases in results.values()} == {3}
