"""Tracks frames that live in a pycuda array. Tubelet reads them where they lie.

Usage: python examples/pycuda_frames.py street.mp4
"""

import sys

import av
import pycuda.autoprimaryctx  # noqa: F401 (Tubelet uses the primary context; pycuda.autoinit makes another)
from pycuda import gpuarray

import tubelet

engine = tubelet.Engine(backend="tensorrt")
on_gpu = None
with av.open(sys.argv[1]) as video, engine.stream(mode="live") as stream:
    for picture in video.decode(video=0):
        image = picture.to_ndarray(format="rgb24").copy()
        if on_gpu is None:
            on_gpu = gpuarray.empty(image.shape, image.dtype)
        on_gpu.set(image)  # stands for your own decoder or kernels
        for frame in stream.push(on_gpu, format="rgb", time=picture.time):
            print(frame.index, dict(zip(frame.ids.tolist(), frame.labels.tolist(), strict=True)))
