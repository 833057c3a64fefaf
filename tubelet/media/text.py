"""The lines of a text file that a user gives."""

from collections.abc import Iterator
from pathlib import Path

from tubelet.errors import TubeletError

MAX_LINE_LENGTH = 1_000_000


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number counted from 1."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""), 1):
                if len(line) > MAX_LINE_LENGTH:
                    raise TubeletError(f"{path}, line {number}: longer than {MAX_LINE_LENGTH:,} characters")
                if line := line.strip():
                    yield number, line
    except OSError as error:
        raise TubeletError(f"{path}: cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        raise TubeletError(f"{path}: not UTF-8 text; save it as UTF-8") from None
