"""What the operator decides: where the server listens, whom it lets in, and its limits."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tubelet.errors import TubeletError

TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,512}")
ORIGIN = re.compile(r"https?://[a-z0-9.:\[\]-]+")
MEGABYTE = 1_000_000


@dataclass(frozen=True)
class Limits:
    streams: int = 32  # uploads, WebSockets and cameras together
    memory_bytes: int | None = None  # of the whole process; None is a share of the machine's
    upload_bytes: int = 1000 * MEGABYTE
    frame_bytes: int = 16 * MEGABYTE  # of a WebSocket message
    frame_pixels: int = 4096 * 2160
    subscribers: int = 16  # of each camera
    idle_seconds: float = 30
    drain_seconds: float = 25  # Kubernetes kills after 30


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()  # of other sites' pages that may call
    camera_hosts: tuple[str, ...] = ()
    limits: Limits = Limits()
    camera_file: Path | None = None  # None forgets the cameras when the server stops

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise TubeletError(
                f"host {self.host!r}: other machines could call it, so it needs a token; "
                "set TUBELET_TOKEN or give --token-file"
            )
        if self.token is not None and not TOKEN.fullmatch(self.token):
            raise TubeletError(
                "a token is 16 to 512 letters, digits and ._~+/=-; make one with `openssl rand -hex 24`"
            )
        if not 0 <= self.port <= 65535:
            raise TubeletError(f"port {self.port}: choose one up to 65535, or 0 for any that is free")
        for origin in self.origins:
            if not ORIGIN.fullmatch(origin):
                raise TubeletError(
                    f"origin {origin!r}: give it in lower case with no path, such as https://app.example:8443"
                )


def default_camera_file(port: int) -> Path | None:
    """The port tells a machine's servers apart. One that takes any free port has no later self."""
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return state / "tubelet" / f"cameras-{port}.json" if port else None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
