"""Sources that are not files: network addresses, webcams and pipes."""

import re
import ssl
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import av
from av.container import InputContainer

from tubelet.errors import TubeletError
from tubelet.media.decoding import open_container
from tubelet.media.faults import WatchedPipe

# What FFmpeg may use for each scheme. None reaches a file.
PROTOCOLS = {
    "rtsp": "tcp",
    "rtsps": "tcp,tls",
    "http": "http,tcp",
    "https": "https,tcp,tls",
}
ADVICE: dict[type[Exception] | tuple[type[Exception], ...], str] = {
    (av.HTTPUnauthorizedError, av.HTTPForbiddenError): (
        "the login was refused; check the user and password, and percent-encode any of @ / # ? % in them"
    ),
    av.HTTPNotFoundError: "no such stream; check the path",
    ConnectionRefusedError: "the connection was refused; check the host and the port",
    (av.InvalidDataError, av.ArgumentError, EOFError): "not a video that can be read (playlists are not)",
}


@dataclass(frozen=True)
class Address:
    name: str  # safe to show
    url: str = field(repr=False)
    protocols: str
    format: str | None = None
    timeout: float | None = None  # seconds of silence; None for a pipe, which ends when its writer does
    options: dict[str, str] = field(default_factory=dict)

    def connect(self, through: WatchedPipe | None = None) -> InputContainer:
        began = time.monotonic()
        try:
            container = open_container(
                through or self.url, self.protocols, format=self.format, timeout=self.timeout, **self.options
            )
        except av.FFmpegError as error:
            advice = next((text for kind, text in ADVICE.items() if isinstance(error, kind)), None)
            advice = advice or f"cannot be opened ({error.strerror})"
            if advice.startswith("cannot") and self.url.startswith(("http", "rtsps")):
                advice += "; check the host and its certificate, and that the address does not redirect"
        else:
            # A stream that is announced but silent opens too, once the time is up.
            if not self._is_late(began):
                return container
            container.close()
        if self._is_late(began):  # FFmpeg calls it many things
            advice = f"no answer in {self.timeout:g} s; check that it is on and can be reached"
        # Outside the handler, so that FFmpeg's error, which holds the password, is not kept as the context.
        raise TubeletError(f"{self.name}: {advice}")

    def _is_late(self, began: float) -> bool:
        return self.timeout is not None and time.monotonic() - began >= self.timeout


def network(url: str, timeout: float) -> Address:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme not in PROTOCOLS:
        raise TubeletError(f"{scheme}:// addresses cannot be read; use {', '.join(PROTOCOLS)}")
    # Passwords hide in paths and queries too, so only the host is ever shown.
    authority = re.split("[/?#]", rest)[0]
    host = authority.rpartition("@")[2] if authority.count("@") == rest.count("@") else "..."
    options = {"analyzeduration": "500000"}
    if scheme.endswith("s"):
        trusted = ssl.get_default_verify_paths().cafile
        options |= {"tls_verify": "1", **({"ca_file": trusted} if trusted else {})}
    rtsp = scheme.startswith("rtsp")
    if rtsp:  # UDP loses packets whenever the machine is busy
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video"}
    else:
        options["max_redirects"] = "0"
    return Address(
        f"{scheme}://{host}",
        f"{scheme}://{rest}",
        PROTOCOLS[scheme],
        "rtsp" if rtsp else None,
        timeout,
        options,
    )


def webcam(device: str, timeout: float) -> Address:
    """device: its number, or what the system calls it."""
    name = f"webcam {device}"
    if sys.platform == "darwin":
        return Address(name, device, "file", "avfoundation", timeout, {"framerate": "30"})
    if sys.platform == "win32":
        if device.isdecimal():
            raise TubeletError(f'{name}: Windows needs its name, such as "webcam:Integrated Camera"')
        return Address(name, f"video={device}", "file", "dshow", timeout)
    path = f"/dev/video{device}" if device.isdecimal() else device
    if not Path(path).exists():
        raise TubeletError(f"{name}: there is no {path}; plug it in, or try another number")
    return Address(name, path, "file", "v4l2", timeout)


def pipe(path: str) -> Address:
    """path: a named pipe, or "-" for standard input."""
    if path != "-":
        return Address(path, f"file:{path}", "file")
    if sys.stdin is None or sys.stdin.isatty():
        raise TubeletError("standard input: nothing is piped in; pipe a video, or name a file")
    return Address("standard input", "fd:", "fd")
