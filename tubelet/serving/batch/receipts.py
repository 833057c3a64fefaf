"""The receipt that says which video a result was made from, with which settings, and that it is whole."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tubelet.serving.batch.folder import RECORDS
from tubelet.serving.batch.job import Job
from tubelet.serving.batch.listing import Video
from tubelet.serving.counting import Counts

SAMPLE = 65_536  # bytes from a video's start, middle and end


@dataclass(frozen=True)
class Receipt:
    settings: str | None  # None while the results are being replaced
    video: dict[str, str]  # its version
    sizes: dict[str, int]  # of the results, by what follows the video's name in theirs
    frames: int = 0
    damage: str | None = None
    origin: str | None = None  # where the video lay
    fingerprint: str | None = None
    counts: Counts = field(default_factory=dict)

    def is_of(self, job: Job, video: Video) -> bool:
        """Whether it is for this very video, which may have been moved or copied since."""
        if self.video == video.version and self.origin in (None, job.source.address(video.name)):
            return True
        return self.fingerprint == fingerprint(job, video)


def fingerprint(job: Job, video: Video) -> str:
    """Sizes and times do not tell videos apart: recorders cut equal segments, and archives reset times."""
    fs, path = job.source.fs, job.source.path(video.name)
    size = fs.size(path)
    digest = hashlib.sha256(str(size).encode())
    for start in (0, size // 2, max(size - SAMPLE, 0)):
        digest.update(fs.cat_file(path, start=start, end=min(start + SAMPLE, size)))
    return digest.hexdigest()


def read_receipt(job: Job, name: str) -> Receipt | None:
    try:
        receipt = Receipt(**json.loads(job.output.fs.cat_file(job.output.path(_file_name(name)))))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return None
    whole = isinstance(receipt.sizes, dict) and not any({"/", "\\"} & set(each) for each in receipt.sizes)
    return receipt if whole else None


def write_receipt(job: Job, name: str, receipt: Receipt, scratch: Path) -> None:
    (scratch / "receipt").write_text(json.dumps(asdict(receipt)))
    job.output.publish(scratch / "receipt", _file_name(name))


def _file_name(name: str) -> str:
    return f"{RECORDS}/receipts/{name}.json"
