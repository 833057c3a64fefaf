"""The `tubelet` command."""

import argparse
import errno
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from tubelet.cli import batch, bench, doctor, eval, export, follow, replay, serve, track, train
from tubelet.cli.status import Status
from tubelet.cli.streams import forgiving_streams
from tubelet.errors import TubeletError
from tubelet.media.logins import without_logins

COMMANDS = (track, follow, replay, export, train, eval, bench, serve, batch, doctor)

# The optional modules that each extra of pyproject.toml brings, smallest extra first.
TORCH = ("torch", "safetensors")
EXPORT = (*TORCH, "onnxscript")
EXTRAS = {
    "torch": TORCH,
    "eval": ("trackeval",),
    "train": (*TORCH, "cv2", "numba"),
    "export": EXPORT,
    "paper": (*EXPORT, "cv2", "numba", "trackeval", "tensorboard", "timm", "torchvision"),
    "hf": (*EXPORT, "timm", "torchvision", "transformers"),
    "serve": ("fastapi", "fastapi_offline", "prometheus_client", "psutil", "uvicorn", "websockets"),
    "batch": ("distributed", "fsspec"),
}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # as in Python 3.14: -5,0,90,0 is a value

    def error(self, message: str) -> NoReturn:
        self.exit(Status.USAGE, f"{self.prog}: {without_logins(message)} (see {self.prog} --help)\n")


class ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"tubelet {version('tubelet')}")
        parser.exit()


def build_parser() -> Parser:
    parser = Parser(prog="tubelet", description="Find and follow objects in video.")
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    with forgiving_streams() as output:
        status = _run(build_parser().parse_args(argv))
        output.flush()
        # Whoever closed the pipe or the terminal has read all that they wanted.
        if output.error and output.error.errno not in (errno.EPIPE, errno.EIO):
            message = f"standard output: cannot be written ({output.error.strerror})"
            return _fail(message, Status(status or Status.INCOMPLETE))
        return status


def _run(args: argparse.Namespace) -> int:
    try:
        return int(args.run(args) or Status.DONE)
    except TubeletError as error:
        return _fail(str(error), Status.FAILED)
    except ModuleNotFoundError as error:
        module = (error.name or "").split(".")[0]
        extra = _extra_with(module, args.command)
        if extra is None:
            raise
        mend = f'in a clone of Tubelet, run: pip install ".[{extra}]"'
        return _fail(f"{args.command} needs {module}; {mend}", Status.FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted", Status.INTERRUPTED)


def _extra_with(module: str, command: str) -> str | None:
    """Where several extras bring the module, the command's own is named."""
    own = "paper" if command == "bench" else command
    return next((extra for extra in (own, *EXTRAS) if module in EXTRAS.get(extra, ())), None)


def _fail(message: str, status: Status) -> int:
    print("tubelet:", *without_logins(message).splitlines(), file=sys.stderr)
    return int(status)
