"""What /metrics shows. No label holds a client's text, so their number is bounded."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from tubelet.frame import Frame

KINDS = ("upload", "websocket", "camera")
SECONDS = (0.0005, 0.002, 0.005, 0.02, 0.05, 0.2, 0.5, 2, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.streams = Gauge("tubelet_streams", "Open streams", ["kind"], registry=registry)
        self.frames = Counter("tubelet_frames", "Frames answered", ["kind"], registry=registry)
        self.keyframes = Counter("tubelet_keyframes", "Keyframes answered", ["kind"], registry=registry)
        self.drops = Counter(
            "tubelet_drops",
            "Frames of cameras, or results for subscribers, left out",
            ["of"],
            registry=registry,
        )
        self.memory = Gauge("tubelet_memory_bytes", "The memory budget", ["of"], registry=registry)
        self.refusals = Counter("tubelet_refusals", "Requests refused", ["status"], registry=registry)
        self.queue_depth = Gauge("tubelet_queue_depth", "Calls that wait for the engine", registry=registry)
        self.waits = Histogram(
            "tubelet_wait_seconds", "Time that a call waited", ["stage"], buckets=SECONDS, registry=registry
        )
        self.stages = Histogram(
            "tubelet_stage_seconds", "Time that a batch took", ["stage"], buckets=SECONDS, registry=registry
        )
        self.batches = Histogram(
            "tubelet_batch_size", "Streams in a batch", buckets=(1, 2, 4, 8, 16), registry=registry
        )
        for metric in (self.streams, self.frames, self.keyframes):
            for kind in KINDS:
                metric.labels(kind)
        for what in ("frames", "results"):
            self.drops.labels(what)

    def count(self, kind: str, frame: Frame) -> None:
        self.frames.labels(kind).inc()
        self.keyframes.labels(kind).inc(frame.keyframe)
        self.drops.labels("frames").inc(frame.dropped)
