"""Times tracking from a video file to its results."""

import itertools
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tubelet.bench.machine import peak_megabytes
from tubelet.bench.scene import Scene
from tubelet.bench.stopwatch import Stopwatch
from tubelet.bench.timed import TimedBackend
from tubelet.engine.engine import Engine
from tubelet.engine.options import Mode
from tubelet.engine.stream import Stream
from tubelet.engine.work import Look
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.read_ahead import read_ahead
from tubelet.media.reader import open_source
from tubelet.media.source import MAX_SIDE, Source

WARM_UP = 3  # frames
MOST_STREAMS = 64
SMALLEST_SIDE = 64
SMALLEST_CELL = 100  # pixels of a generated video for each object


@dataclass(frozen=True)
class Workload:
    source: Path | None = None  # None generates a video
    size: tuple[int, int] = (1280, 720)  # of a generated video, as is `objects`
    objects: int = 20
    frames: int = 160  # of each stream, at most
    streams: int = 1
    mode: Mode | Literal["follow"] = "clip"
    every: int | Literal["auto"] = "auto"
    detector: bool = True  # False leaves its cost out of a generated video's


def measure(workload: Workload, **engine_options: Any) -> dict[str, Any]:
    """The figures of `tubelet bench`. Every stream decodes the video for itself.

    No detector knows a generated video's blocks, so it runs for its cost and the true boxes are used.
    """
    _check(workload)
    source = open_source(workload.source) if workload.source else None
    engine = Engine(**engine_options)
    scene = None if source else _scene(workload, engine)
    charged = bool(scene) and workload.detector and workload.mode != "follow"
    backend = engine.backend = TimedBackend(engine.backend)
    streams = [_stream(engine, workload, scene) for _ in range(workload.streams)]
    if charged:
        backend.load("detect.rgb")
        backend.charged = engine.bundle.manifest
    with tempfile.TemporaryDirectory() as scratch:
        if scene:
            scene.write(Path(scratch, "scene.mp4"), workload.frames)
        source = source or open_source(Path(scratch, "scene.mp4"))
        deque(_play(engine, streams, source, scene, min(WARM_UP, workload.frames)), 0)
        backend.stopwatch = Stopwatch()
        began, busy = time.perf_counter(), time.process_time()
        played = _play(engine, streams, source, scene, workload.frames)
        delays, keyframes, objects = np.array([(delay, f.keyframe, len(f)) for f, delay in played]).T
        seconds, busy = time.perf_counter() - began, time.process_time() - busy
    stages = backend.stopwatch.ms_per_frame(len(delays))
    return {
        **asdict(workload),
        "source": workload.source and str(workload.source),
        "size": [source.width, source.height],
        "objects": float(objects.mean()),
        "frames": len(delays) // workload.streams,
        "detector": charged or not scene,
        "backend": backend.name,
        "precision": backend.precision,
        "keyframes": int(keyframes.sum()),
        "frames_per_second": len(delays) / seconds,
        "cpu_ms_per_frame": 1000 * busy / len(delays),
        "delay_ms": {f"p{rank}": 1000 * float(np.percentile(delays, rank)) for rank in (50, 99)},
        "stage_ms_per_frame": dict(sorted(stages.items(), key=lambda stage: -stage[1])),
        "peak_megabytes": peak_megabytes(),
    }


def _check(workload: Workload) -> None:
    if workload.streams > MOST_STREAMS:
        raise TubeletError(f"streams {workload.streams}: choose from 1 to {MOST_STREAMS}")
    if workload.source and workload.mode == "follow":
        raise TubeletError("mode follow: it takes its boxes from a generated video; leave the video out")
    if any(side % 2 or not SMALLEST_SIDE <= side <= MAX_SIDE for side in workload.size):
        width, height = workload.size
        raise TubeletError(f"size {width}x{height}: choose even sides from {SMALLEST_SIDE} to {MAX_SIDE}")


def _scene(workload: Workload, engine: Engine) -> Scene:
    manifest = engine.bundle.manifest
    if manifest.preset != "fast" or (manifest.detector_model and workload.detector):
        raise TubeletError(f"{engine.bundle.folder}: its detector can be timed only on a video; name one")
    most = manifest.axes["rows"].most
    if workload.objects > min(most, workload.size[0] * workload.size[1] // SMALLEST_CELL):
        raise TubeletError(
            f"objects {workload.objects}: choose at most {most}, with {SMALLEST_CELL} pixels for each"
        )
    return Scene(*workload.size, workload.objects)


def _stream(engine: Engine, workload: Workload, scene: Scene | None) -> Stream:
    if workload.mode == "follow":
        assert scene
        return engine.follow(scene.boxes(0))
    return engine.stream(mode=workload.mode, every=workload.every, detector=not scene, images=False)


def _play(
    engine: Engine, streams: list[Stream], source: Source, scene: Scene | None, frames: int
) -> Iterator[tuple[Frame, float]]:
    """Each result, and its delay: the seconds since its frame was pushed, and those of any look before."""
    pushed: list[float] = []
    looks: dict[int, float] = {}

    def look(image: Any, index: int) -> Any:
        began = time.perf_counter()
        seen = streams[0].anticipate(image, index)
        looks[index] = time.perf_counter() - began
        return seen

    def finished(answers: list[list[Frame]]) -> list[tuple[Frame, float]]:
        now = time.perf_counter()
        return [(frame, now - pushed[frame.index]) for answer in answers for frame in answer]

    with ExitStack() as stack:
        ahead = look if len(streams) == 1 else None  # several streams keep the cores busy as it is
        readers = [stack.enter_context(closing(read_ahead(source, ahead))) for _ in streams]
        for pictures in itertools.islice(zip(*readers, strict=True), frames):
            given = [scene.detections(len(pushed)) if scene else None] * len(streams)
            images, times = [each.pixels for each in pictures], [each.time for each in pictures]
            if isinstance(engine.backend, TimedBackend):
                engine.backend.image = images[0].image if isinstance(images[0], Look) else images[0]
            pushed.append(time.perf_counter() - (looks.pop(len(pushed)) if ahead else 0))
            yield from finished(engine.push(streams, images, times=times, detections=given))
    for stream in streams:
        yield from finished([stream.flush()])
