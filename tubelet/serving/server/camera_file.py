"""Where the server remembers its cameras. The file holds their passwords, so only its owner reads it."""

import os
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from tubelet.errors import TubeletError
from tubelet.serving.server.options import Attachment, CameraName

CONTENT = TypeAdapter(dict[CameraName, Attachment])


class CameraFile:
    """One server at a time has it, until `close`."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._lock = FileLock(f"{self._path}.lock", blocking=False, mode=0o600, thread_local=False)
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._lock.acquire()
            text = self._path.read_text("utf-8-sig") if self._path.exists() else ""
            self.cameras: dict[str, Attachment] = CONTENT.validate_json(text.strip() or "{}")
            self.write(self.cameras)  # so that a folder that cannot be written is told at once
            return
        except Timeout:
            why = "another server keeps its cameras here"
        except OSError as error:
            why = f"cameras cannot be kept here ({error.strerror})"
        except UnicodeDecodeError:
            why = "not UTF-8 text"
        except ValidationError as error:  # its own text quotes the file
            first = error.errors()[0]
            why = f"not a list of cameras ({': '.join([*map(str, first['loc']), first['msg']])})"
        self.close()
        raise TubeletError(f"{path}: {why}; mend that, or give another --camera-file")

    def write(self, cameras: Mapping[str, Attachment]) -> None:
        """Whole or not at all, and on the disk when it returns."""
        draft = Path(f"{self._path}.part")
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(CONTENT.dump_json(dict(cameras), indent=1, exclude_unset=True) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)
        if os.name == "posix":
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def close(self) -> None:
        self._lock.release()
