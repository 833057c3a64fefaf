"""A video's results and the receipt that says they are finished, from which video and with which settings."""

import contextlib
import json
from pathlib import Path

from tubelet.serving.batch.job import RECORDS, Job, Outcome
from tubelet.serving.batch.listing import Video


def finished(job: Job, video: Video) -> Outcome | None:
    """The earlier outcome, if there is nothing to do again."""
    output = job.output
    try:
        receipt = json.loads(output.fs.cat_file(output.path(_receipt_name(video))))
        same = (receipt["settings"], receipt["video"]) == (job.settings, video.version) and all(
            output.fs.size(output.path(video.name + suffix)) == receipt["sizes"][suffix]
            for suffix in job.formats
        )
        return Outcome(video.name, receipt["frames"], True, receipt["damage"]) if same else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def deliver(job: Job, video: Video, outcome: Outcome, files: list[Path]) -> None:
    """The old receipt goes first and the new one comes last, so that a kill between them means a redo."""
    output, name = job.output, _receipt_name(video)
    with contextlib.suppress(FileNotFoundError):
        output.fs.rm_file(output.path(name))
    for file in files:
        # The video's own suffix stays, or a.mp4 and a.mkv would share a result.
        output.publish(file, video.name + file.suffix, job.drafts)
    receipt = {
        "settings": job.settings,
        "video": video.version,
        "sizes": {file.suffix: file.stat().st_size for file in files},
        "frames": outcome.frames,
        "damage": outcome.damage,
    }
    written = files[0].with_name("receipt")
    written.write_text(json.dumps(receipt))
    output.publish(written, name, job.drafts)


def _receipt_name(video: Video) -> str:
    return f"{RECORDS}/receipts/{video.name}.json"
