"""What the GPU back ends share: everything but how a dense stage runs."""

import gc
import logging
import threading
from abc import abstractmethod
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from tubelet.bundles.manifest import StageSpec
from tubelet.bundles.program import Axis, Program
from tubelet.engine.backends.base import Backend
from tubelet.engine.backends.batch import Batch, Request, StageCall
from tubelet.engine.backends.probes import one_line
from tubelet.errors import TubeletError
from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.resize import Resize
from tubelet.kernels.stages import Launcher, launcher

if TYPE_CHECKING:
    from tubelet.engine.backends.gpu import Gpu

MOST_GRAPHS = 256  # streams that are out of step give each program every size of batch
GRAPHS_SHARE = 0.25  # of the card's memory
MOST_IN_FLIGHT = 8  # runs that the host may be ahead of the device

Shapes = tuple[tuple[int, ...], ...]
logger = logging.getLogger(__name__)


@dataclass
class _Loaded:
    name: str
    program: Program
    dtypes: dict[str, str]  # of the inputs, but for the frame
    resizes: dict[int, Resize]  # the steps that read the frame, by position
    calls: list[StageCall]  # for runs that are not captured
    most: int  # requests in a batch
    captured: bool


@dataclass
class _Prepared:
    batch: Batch
    pixels: dict[int, list[DeviceArray]]  # where each resize writes
    compute: Callable[[], None]
    cost: int = 0  # bytes


class GpuBackend(Backend):
    """Stacks requests of equal shapes, lets kernels stand in for their stages, and replays CUDA graphs."""

    row_step = 32
    captures = True

    def __init__(
        self,
        gpu: "Gpu",
        programs: Mapping[str, Program],
        axes: Mapping[str, Axis],
        stages: Mapping[str, StageSpec],
    ) -> None:
        self.gpu, self._stages = gpu, stages
        self._programs, self._most = programs, axes["batch"].most
        self._lock = threading.Lock()
        self._capture_failed = False
        self._loaded: dict[str, _Loaded] = {}
        self._kernels: dict[str, Launcher] = {}
        self._dense: dict[str, Callable[[], StageCall]] = {}
        self._graphs: OrderedDict[tuple[str, int, Shapes], _Prepared] = OrderedDict()
        self._in_flight: deque[tuple[Any, object]] = deque()  # an event, and what must live until it

    @abstractmethod
    def _open_dense(self, stage: str) -> Callable[[], StageCall]:
        """Load a stage, and return a maker of calls that enqueue it on `gpu.stream`.

        Each step of each CUDA graph gets a call of its own, which is run once before it is captured.
        """

    def _largest_batch(self, stage: str) -> int:
        """Of a stage that is loaded. A user's model may have a fixed one."""
        sizes = [spec.shape[0] for spec in self._stages[stage].inputs]
        return min(size if isinstance(size, int) else self._most for size in sizes)

    def _capturable(self, stage: str) -> bool:
        """False for a dense stage that is known to spoil a capture."""
        return True

    def _capture(self, work: Callable[[], None]) -> Callable[[], None]:
        return self.gpu.capture(work)

    def load(self, program: str) -> None:
        with self._lock, self.gpu.current():
            if program not in self._loaded:
                self._loaded[program] = self._load(program)

    def run(self, program: str, requests: Sequence[Request]) -> list[dict[str, Any]]:
        if program not in self._loaded:
            self.load(program)
        loaded = self._loaded[program]
        frames = [self.gpu.borrow(request["image"]) for request in requests] if loaded.resizes else []
        answers: list[dict[str, Any]] = [{} for _ in requests]
        results: list[tuple[list[int], dict[str, NDArray[Any]]]] = []
        kept: list[object] = [frames, results]
        with self._lock, self.gpu.current():
            read = None
            try:
                for shapes, members in self._groups(loaded, requests, frames):
                    own = [frames[i] for i in members] if frames else []
                    batch, read = self._start(loaded, shapes, [requests[i] for i in members], own, kept)
                    results.append((members, batch.unstack([answers[i] for i in members])))
            except MemoryError:
                raise TubeletError(
                    f"the GPU ran out of memory in {program}; push fewer streams at once, "
                    "choose a smaller detector size, or free some GPU memory"
                ) from None
            finally:
                done = self.gpu.mark()
                self._keep_until(done, kept)
        if loaded.program.results:
            done.synchronize()
        elif read and any(stream for _, stream in frames):
            read.synchronize()  # from here the caller may overwrite its frames
        for members, arrays in results:
            for name, pinned in arrays.items():
                for i, entry in zip(members, pinned.copy()[:, None], strict=True):
                    answers[i][name] = entry
        return answers

    def _load(self, name: str) -> _Loaded:
        program = self._programs[name]
        dtypes: dict[str, str] = {}
        resizes = {}
        for i, step in enumerate(program.steps):
            stage = self._stages[step.stage]
            for tensor, spec in zip(step.inputs, stage.inputs, strict=True):
                dtypes.setdefault(tensor, spec.dtype)
            if stage.kernel:
                self._kernels[step.stage] = launcher(stage.kernel.kind, stage.kernel.settings)
            elif step.stage not in self._dense:
                self._dense[step.stage] = self._open_dense(step.stage)
            if "image" in step.inputs:
                resize = self._kernels.get(step.stage)
                if not isinstance(resize, Resize):
                    raise ValueError(f"{name}: only a resize may read the frame, and {step.stage} is none")
                resizes[i] = resize
        inputs = {tensor: dtypes[tensor] for tensor in program.inputs if tensor != "image"}
        stages = {step.stage for step in program.steps}
        captured = program.captured and self.captures and all(map(self._capturable, stages & {*self._dense}))
        most = min(map(self._largest_batch, stages))
        return _Loaded(name, program, inputs, resizes, self._calls(program), most, captured)

    def _calls(self, program: Program) -> list[StageCall]:
        return [
            partial(self._kernels[stage], self.gpu) if stage in self._kernels else self._dense[stage]()
            for stage in (step.stage for step in program.steps)
        ]

    def _groups(
        self, loaded: _Loaded, requests: Sequence[Request], frames: Sequence[Any]
    ) -> list[tuple[Shapes, list[int]]]:
        """Which requests can share a batch. Frames may differ in size, if they are resized to one."""
        groups: dict[Shapes, list[int]] = {}
        for i, request in enumerate(requests):
            shapes = [request[name].shape for name in loaded.dtypes]
            for resize in loaded.resizes.values():
                shapes += [(1, *shape) for shape in resize.output_shapes(frames[i][0].shape)]
            groups.setdefault(tuple(shapes), []).append(i)
        return [
            (shapes, members[first : first + loaded.most])
            for shapes, members in groups.items()
            for first in range(0, len(members), loaded.most)
        ]

    def _start(
        self, loaded: _Loaded, shapes: Shapes, requests: list[Request], frames: list[Any], kept: list[object]
    ) -> tuple[Batch, Any]:
        """Enqueue one batch. Returns it, and an event after which its frames have been read."""
        captured = loaded.captured
        size = min(padded_batch(len(requests)), loaded.most) if captured else len(requests)
        key = loaded.name, size, shapes
        arrays = self.gpu.receive(frames)
        kept.append(arrays)
        prepared = self._graphs.get(key)
        known, before = prepared is not None, 0
        if prepared is None:
            before = self.gpu.used_bytes()
            prepared = self._prepare(
                loaded, size, shapes, self._calls(loaded.program) if captured else loaded.calls
            )
            # Spare entries are computed too, so they must never hold garbage.
            spare = size - len(requests)
            requests, arrays = requests + requests[:1] * spare, arrays + arrays[:1] * spare
        for i, resize in loaded.resizes.items():
            resize.fill(self.gpu, arrays, *prepared.pixels[i])
        read = self.gpu.mark() if frames else None
        kept.append(prepared.batch.stack(requests))
        prepared.compute()
        if known:
            self._graphs.move_to_end(key)
        elif captured and self._make_graph(loaded, prepared):
            prepared.cost = self.gpu.used_bytes() - before
            self._graphs[key] = prepared
            self._evict()
        return prepared.batch, read

    def _make_graph(self, loaded: _Loaded, prepared: _Prepared) -> bool:
        """Capture the batch and run it. If CUDA refuses, the program runs step by step from now on."""
        try:
            with no_collection():
                replay = self._capture(prepared.batch.compute_for_capture)
            replay()
        except Exception as error:  # CuPy, PyTorch and TensorRT share no narrower base
            logger.log(
                logging.INFO if self._capture_failed else logging.WARNING,
                "%s cannot be captured as a CUDA graph (%s), so it runs more slowly, step by step",
                loaded.name,
                one_line(error),
            )
            self._capture_failed, loaded.captured = True, False
            prepared.batch.compute()
            return False
        prepared.compute = replay
        return True

    def _prepare(self, loaded: _Loaded, size: int, shapes: Shapes, calls: list[StageCall]) -> _Prepared:
        if any(shape[:1] != (1,) for shape in shapes):
            raise ValueError(
                f"{loaded.name}: every tensor of a request needs a first axis of 1, not {shapes}"
            )
        dtypes = chain(loaded.dtypes.values(), repeat("float32"))  # a resize gives nothing else
        buffers = (
            self.gpu.empty((size, *shape[1:]), dtype) for shape, dtype in zip(shapes, dtypes, strict=False)
        )
        inputs = {name: next(buffers) for name in loaded.dtypes}
        pixels = {i: [next(buffers) for _ in loaded.program.steps[i].outputs] for i in loaded.resizes}
        # A frame lies at a new address each time, so it is resized before the graph, which finds it done.
        calls = [partial(_done, pixels[i]) if i in pixels else call for i, call in enumerate(calls)]
        batch = Batch(self.gpu, loaded.program, inputs, calls)
        return _Prepared(batch, pixels, batch.compute)

    def _evict(self) -> None:
        """Drop the graphs that have gone unused the longest."""
        graphs, budget = self._graphs, self.gpu.total_bytes * GRAPHS_SHARE
        while len(graphs) > MOST_GRAPHS or (
            len(graphs) > 1 and sum(g.cost for g in graphs.values()) > budget
        ):
            self.gpu.mark().synchronize()
            graphs.popitem(last=False)

    def _keep_until(self, event: Any, things: object) -> None:
        flying = self._in_flight
        while flying and (len(flying) >= MOST_IN_FLIGHT or flying[0][0].done):
            flying[0][0].synchronize()
            flying.popleft()
        flying.append((event, things))


def padded_batch(count: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24...: few graphs, and under a third of a batch is spare."""
    step = 1 << max(count.bit_length() - 2, 0)
    return -(-count // step) * step


@contextmanager
def no_collection() -> Iterator[None]:
    """Garbage may hold GPU memory or graphs, and to free those in the middle of a capture can spoil it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _done(outputs: list[DeviceArray], image: None) -> list[DeviceArray]:
    return outputs
