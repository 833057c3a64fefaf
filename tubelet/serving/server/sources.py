"""Uploads and cameras whose every frame is held to the frame limit and the memory budget."""

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from fastapi import HTTPException

from tubelet.errors import TubeletError
from tubelet.media.addresses import Address, network
from tubelet.media.camera import Camera
from tubelet.media.decoding import DEMUXERS, LENIENT_TAGS, open_container
from tubelet.media.source import DEFAULT_TIMEOUT, DamagedVideoError, Picture, Source
from tubelet.media.video_file import VideoFile
from tubelet.serving.server.service import Slot

PADDING = 600_000  # pixels by which FFmpeg may round a frame up


def open_upload(path: Path, slot: Slot) -> Source:
    if not path.stat().st_size:
        raise TubeletError(f"{path}: the file is empty")
    return _admitted(_Upload(path, slot), slot)


def open_camera(url: str, slot: Slot) -> Source:
    address = _WatchedAddress(**vars(network(url, DEFAULT_TIMEOUT)), slot=slot)
    camera = Camera(address, address.connect())
    slot.cleanup.callback(camera.stop)
    return _admitted(camera, slot)


def _admitted(source: Source, slot: Slot) -> Source:
    slot.admit_frames(source.width, source.height, 1.5)  # as shown, which wide pixels make larger than coded
    return source


class _Watched:
    """A container whose decoder refuses frames over the limit, and asks for room when they change."""

    def __init__(self, container: InputContainer, slot: Slot) -> None:
        self._container, self._slot = container, slot

    def __getattr__(self, name: str) -> Any:
        return getattr(self._container, name)

    def __enter__(self) -> "_Watched":
        return self

    def __exit__(self, *error: object) -> None:
        self._container.close()

    def demux(self, stream: av.VideoStream) -> Iterator[av.Packet]:
        decoder, slot = stream.codec_context, self._slot
        sized = _admit(stream, slot) > 0
        decoder.options = {**decoder.options, "max_pixels": str(slot.limits.frame_pixels + PADDING)}
        decoder.thread_type = "SLICE"  # frame threads would each decode a larger frame unnoticed
        for packet in self._container.demux(stream):
            yield packet
            if sized and not decoder.width:  # all that most decoders tell of a size that they refused
                raise slot.too_large("larger frames")
            sized = _admit(stream, slot) > 0


def _admit(stream: av.VideoStream, slot: Slot) -> int:
    """The pixels of its frames, or 0 if they are not known yet."""
    decoder = stream.codec_context
    if decoder is None or not decoder.width:
        return 0
    bits = decoder.format.padded_bits_per_pixel if decoder.format else 12
    slot.admit_frames(decoder.width, decoder.height, bits / 8)
    return decoder.width * decoder.height


class _Upload(VideoFile):
    def __init__(self, path: Path, slot: Slot) -> None:
        self._slot, self._begun = slot, False
        super().__init__(path)
        self._begun = True

    def pictures(self) -> Generator[Picture, None, None]:
        try:
            yield from super().pictures()
        except HTTPException as error:
            if self._begun:  # so that the frames before it are given out
                raise DamagedVideoError(error.detail) from None
            raise

    def _open(self) -> Any:
        """FFmpeg decodes some frames as it opens a file. So their size is first read with no decoder."""
        url = f"file:{self.files[0]}"
        with contextlib.suppress(av.FFmpegError):
            with open_container(url, "file", codec_whitelist="none") as headers:
                videos = [s for s in headers.streams.video if not s.disposition & s.disposition.attached_pic]
                pixels = max((_admit(stream, self._slot) for stream in videos), default=0)
            container = av.open(
                url,
                container_options={"format_whitelist": DEMUXERS, "protocol_whitelist": "file"},
                options={"max_pixels": str(pixels + PADDING)},
                **LENIENT_TAGS,
            )
            return _Watched(container, self._slot)
        return _Watched(super()._open(), self._slot)  # which says what is wrong with the file


@dataclass(frozen=True, kw_only=True)
class _WatchedAddress(Address):
    slot: Slot

    def connect(self, *arguments: Any) -> Any:
        return _Watched(super().connect(*arguments), self.slot)
