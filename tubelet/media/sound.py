"""Carries a video's sound into the drawn video, as AAC."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from numpy.typing import NDArray

from tubelet.media.decoding import open_container

RATE = 48_000
SLACK = RATE // 20  # samples by which timestamps may be off before silence is put in


class SoundTrack:
    """The picture leads: call `advance` as its frames are written."""

    def __init__(self, path: Path, output: OutputContainer) -> None:
        """Before `output` starts encoding. It gets a stream only if the file has sound."""
        self._input, self._output = open_container(f"file:{path}", "file"), output
        self._stream: av.AudioStream | None = None
        self._chunks: Iterator[NDArray[np.float32]] = iter(())
        self._written = 0  # samples
        self._held = np.empty((1, 0), np.float32)
        best = self._input.streams.best("audio")
        if isinstance(best, av.AudioStream) and best.codec_context is not None:
            self._source, self._channels = best, 1 if best.codec_context.channels == 1 else 2
            self._layout = "mono" if self._channels == 1 else "stereo"
            self._stream = output.add_stream("aac", RATE, {"aac_coder": "fast"}, layout=self._layout)

    def start_at(self, stamp: float) -> None:
        """stamp: the file's clock at the first frame that is drawn."""
        if self._stream:
            self._chunks = self._decode(stamp)

    def advance(self, seconds: float) -> None:
        """Write the sound up to this time of the drawn video."""
        while self._stream and (wanted := round(seconds * RATE) - self._written) > 0:
            if not self._held.size:
                if (chunk := next(self._chunks, None)) is None:
                    return
                self._held = chunk
                continue
            samples, self._held = np.ascontiguousarray(self._held[:, :wanted]), self._held[:, wanted:]
            frame = av.AudioFrame.from_ndarray(samples, "fltp", self._layout)
            frame.sample_rate, frame.pts, frame.time_base = RATE, self._written, Fraction(1, RATE)
            self._output.mux(self._stream.encode(frame))
            self._written += samples.shape[1]

    def close(self) -> None:
        with self._input:
            if self._stream and self._written:
                self._output.mux(self._stream.encode(None))

    def _decode(self, origin: float) -> Iterator[NDArray[np.float32]]:
        """(channels, N) samples from `origin` on, with silence where the file has none."""
        resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}
        count, shift = 0, round(origin * RATE)
        for frame in self._frames(origin):
            kind = frame.format.name, frame.layout.name, frame.sample_rate
            if kind not in resamplers:
                resamplers[kind] = av.AudioResampler("fltp", self._layout, RATE)
            late = 0 if frame.time is None else round(frame.time * RATE) - shift - count
            if count and late < -SLACK:  # the file's clock has started again
                shift, late = shift + late, 0
            while late > (SLACK if count else 0):
                silence = min(late, RATE)
                yield np.zeros((self._channels, silence), np.float32)
                count, late = count + silence, late - silence
            frame.pts = None
            for resampled in resamplers[kind].resample(frame):
                samples = np.asarray(resampled.to_ndarray(), np.float32)[:, 0 if count else max(0, -late) :]
                count += samples.shape[1]
                yield samples

    def _frames(self, origin: float) -> Iterator[av.AudioFrame]:
        """Damaged sound is left out: it must not cost the pictures."""
        begun = False
        try:
            for packet in self._input.demux(self._source):
                begun = begun or packet.pts is None or packet.pts * packet.time_base > origin - 1
                try:
                    yield from self._source.decode(packet) if begun else ()
                except av.FFmpegError:
                    continue
        except av.FFmpegError:
            return
