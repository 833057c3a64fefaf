"""One GPU through CuPy: a stream, memory, uploads and CUDA graphs. It uses the primary context."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import DTypeLike, NDArray

from tubelet.errors import TubeletError
from tubelet.kernels.arrays import DeviceArray, byte_count
from tubelet.kernels.launching import Launch, start

LEGACY_STREAM = 1  # CUDA's handle of the default stream
DLPACK_ON_GPU = (2, 13)  # kDLCUDA, kDLCUDAManaged
_LENT_STREAMS: list[Any] = []  # never destroyed: PyTorch's allocator remembers a stream for good


class Gpu:
    """A `Queue` for the kernels. Call it from one thread at a time, and all but `borrow` inside `current`."""

    def __init__(self, index: int) -> None:
        self.index = index
        self._device = cupy.cuda.Device(index)
        with self._device:
            self._stream, self._copying = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
            _LENT_STREAMS.append(self._stream)
            self._handover = cupy.cuda.Event(disable_timing=True)
            properties = runtime.getDeviceProperties(index)
        self.stream: int = self._stream.ptr
        self.model = f"{properties['name'].decode()} sm_{properties['major']}{properties['minor']}"
        self.total_bytes: int = properties["totalGlobalMem"]
        # Freed memory is reused in the stream's order. Uploads are outside that order, so they keep apart.
        self._memory, self._uploads = cupy.cuda.MemoryPool(), cupy.cuda.MemoryPool()
        self._pinned = cupy.cuda.PinnedMemoryPool()

    @contextmanager
    def current(self) -> Iterator[None]:
        with self._device, self._stream:
            yield

    def used_bytes(self) -> int:
        return int(self._memory.used_bytes())

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        dtype = np.dtype(dtype)
        memory = self._memory.malloc(byte_count(shape, dtype) or 1)  # TensorRT refuses a null address
        return DeviceArray(memory.ptr, shape, dtype, memory)

    def launch(self, launch: Launch) -> None:
        start(launch, self.index, self.stream)

    def pinned(self, size: int) -> tuple[int, NDArray[np.uint8]]:
        """Host memory that kernels can address. Keep the array until the device is done with it."""
        memory = self._pinned.malloc(size or 1)
        return memory.ptr, np.frombuffer(memory, np.uint8, size)

    def mark(self) -> Any:
        """An event at the end of the work so far: it has `synchronize()` and `done`."""
        return self._stream.record(cupy.cuda.Event(disable_timing=True))

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """What replays `work`, as one CUDA graph."""
        self._stream.begin_capture(runtime.streamCaptureModeRelaxed)
        try:
            work()
        finally:
            graph = self._stream.end_capture()
        return lambda: graph.launch(self._stream)

    def borrow(self, image: Any) -> tuple[Any, int | None]:
        """A frame on a GPU as a DeviceArray, and the stream that may still write it; or NumPy and None.

        Call it outside `current`: CuPy's and PyTorch's arrays go by the caller's current stream.
        """
        if isinstance(image, np.ndarray):
            return image, None
        interface = getattr(image, "__cuda_array_interface__", {})
        stream = interface.get("stream")
        torch = sys.modules.get("torch")
        if torch and isinstance(image, torch.Tensor) and image.is_cuda:  # its interface names no stream
            stream = torch.cuda.current_stream(image.device).cuda_stream
        elif not stream and hasattr(image, "__dlpack__") and image.__dlpack_device__()[0] in DLPACK_ON_GPU:
            with self._device:
                image = cupy.from_dlpack(image)
                interface = image.__cuda_array_interface__
            stream = interface.get("stream")
        elif not interface:
            return np.asarray(image), None
        address, strides = int(interface["data"][0]), interface.get("strides")
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        return DeviceArray(address, shape, dtype, image, strides and tuple(strides)), stream or LEGACY_STREAM

    def receive(self, frames: Sequence[tuple[Any, int | None]]) -> list[DeviceArray]:
        """Borrowed frames, ready in the stream's order. Keep them until the device has read them."""
        arrays = [self._upload(frame) if stream is None else self._checked(frame) for frame, stream in frames]
        for writer in {stream or self._copying.ptr for _, stream in frames}:
            runtime.eventRecord(self._handover.ptr, writer)
            runtime.streamWaitEvent(self.stream, self._handover.ptr)
        return arrays

    def _upload(self, frame: NDArray[Any]) -> DeviceArray:
        """The copy runs beside earlier frames' kernels, and while the host stages the next frame."""
        address, staged = self.pinned(frame.nbytes)
        staged.view(frame.dtype).reshape(frame.shape)[...] = frame
        memory = self._uploads.malloc(frame.nbytes)
        runtime.memcpyAsync(memory.ptr, address, frame.nbytes, runtime.memcpyHostToDevice, self._copying.ptr)
        return DeviceArray(memory.ptr, frame.shape, frame.dtype, (memory, staged))

    def _checked(self, frame: DeviceArray) -> DeviceArray:
        place = runtime.pointerGetAttributes(frame.address)
        if place.type == runtime.memoryTypeUnregistered:
            raise TubeletError("the frame's address is not GPU memory; was its array freed?")
        if place.type == runtime.memoryTypeDevice and place.device != self.index:
            raise TubeletError(
                f"the frame is on GPU {place.device} and the engine on GPU {self.index}; "
                "make one engine for each GPU"
            )
        return frame
