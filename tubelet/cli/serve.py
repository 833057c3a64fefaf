"""tubelet serve"""

import argparse
import os
from pathlib import Path
from typing import Any

from tubelet.cli.detector_options import add_detector_options, detector_options
from tubelet.cli.options import add_device_option, add_engine_options, engine_options, positive_int
from tubelet.cli.status import Status
from tubelet.errors import TubeletError
from tubelet.serving.server.settings import MEGABYTE, Limits, Settings, default_camera_file

# Each option's field of `Limits`, its unit there, and its help.
LIMITS = {
    "--max-streams": ("streams", 1, "uploads, WebSockets and cameras at once"),
    "--max-memory-mb": ("memory_bytes", MEGABYTE, "memory of the whole server"),
    "--max-upload-mb": ("upload_bytes", MEGABYTE, "size of an uploaded video"),
    "--max-frame-mb": ("frame_bytes", MEGABYTE, "size of a WebSocket message"),
    "--max-frame-pixels": ("frame_pixels", 1, "width times height of a frame"),
    "--max-subscribers": ("subscribers", 1, "readers of one camera's results"),
    "--idle-seconds": ("idle_seconds", 1, "wait for a client that neither sends nor reads"),
    "--drain-seconds": ("drain_seconds", 1, "time that uploads get to finish after SIGTERM"),
}


def add_parser(subparsers: Any) -> None:
    about = "serve uploads, WebSockets and cameras from one engine"
    parser = subparsers.add_parser("serve", help=about, description=f"S{about[1:]}.")
    parser.add_argument(
        "--host",
        default=Settings.host,
        help="default %(default)s; any other needs TUBELET_TOKEN or a token file",
    )
    parser.add_argument(
        "--port", type=int, default=Settings.port, help="default %(default)s; 0 takes a free one"
    )
    parser.add_argument("--token-file", metavar="FILE", type=Path, help="holds the token that clients send")
    for option, metavar, text in (
        ("--allow-camera", "HOST[:PORT]", "a camera's host, or a network such as 192.168.1.0/24"),
        ("--allow-origin", "ORIGIN", "a site whose pages may call, such as https://app.example"),
    ):
        parser.add_argument(
            option, metavar=metavar, action="append", default=[], help=f"{text}; may be repeated"
        )
    parser.add_argument(
        "--camera-file",
        metavar="FILE",
        type=Path,
        help="where cameras are remembered (default: ~/.local/state/tubelet/cameras-PORT.json)",
    )
    group = parser.add_argument_group("limits")
    for option, (name, unit, text) in LIMITS.items():
        default = getattr(Limits, name)
        shown = default // unit if default else "three quarters of the machine's or container's"
        group.add_argument(
            option, dest=name, metavar="N", type=positive_int, help=f"{text} (default: {shown})"
        )
    add_detector_options(parser)
    add_engine_options(parser)
    add_device_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    limits = Limits(**{name: n * unit for name, unit, _ in LIMITS.values() if (n := getattr(args, name))})
    settings = Settings(
        args.host,
        args.port,
        _token(args.token_file),
        tuple(args.allow_origin),
        tuple(args.allow_camera),
        limits,
        args.camera_file or default_camera_file(args.port),
    )

    import logging

    from tubelet.engine.engine import Engine
    from tubelet.serving.server.server import Server

    server = Server(
        settings, lambda: Engine(device=args.device, **detector_options(args), **engine_options(args))
    )
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tubelet.serving").setLevel(logging.INFO)
    server.serve_until_stopped()
    if server.loader.is_alive():  # a download or a build cannot be cancelled, and may take minutes
        os._exit(Status.DONE)


def _token(file: Path | None) -> str | None:
    """Never an argument, which every user of the machine could read."""
    if file is None:
        return os.environ.get("TUBELET_TOKEN")
    from tubelet.media.text import numbered_lines

    for _, line in numbered_lines(file):
        return line
    raise TubeletError(f"{file}: holds no token; make one with `openssl rand -hex 24`")
