"""A video's results in the output folder. Only the same video's are ever replaced, and none stays stale."""

import contextlib
import posixpath
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tubelet.errors import TubeletError
from tubelet.serving.batch.job import Job, Outcome
from tubelet.serving.batch.listing import Video
from tubelet.serving.batch.receipts import Receipt, fingerprint, read_receipt, write_receipt

RESULT = "result"  # in a scratch folder, stands for the video's name


def finished(job: Job, video: Video) -> Outcome | None:
    """The earlier outcome, if there is nothing to do again."""
    output = job.output
    with contextlib.suppress(OSError, KeyError):
        receipt = read_receipt(job, video.name)
        if (
            receipt
            and (receipt.settings, receipt.video) == (job.settings, video.version)
            and all(
                output.fs.size(output.path(video.name + end)) == receipt.sizes[end] for end in job.endings
            )
            and receipt.is_of(job, video)
        ):
            return Outcome(video.name, receipt.frames, True, receipt.damage, counts=receipt.counts)
    return None


def check_free(job: Job, video: Video) -> Receipt | None:
    """Raises if the results under this name are of a video in another folder. Returns their receipt."""
    receipt = read_receipt(job, video.name)
    if receipt and _from_elsewhere(job, video.name, receipt):
        taken = _present(job, video.name, receipt.sizes)
        if taken and not receipt.is_of(job, video):
            raise TubeletError(
                f"{video.name + taken[0]!r} is the result of another video, {receipt.origin!r}; "
                "choose another output, or delete its results"
            )
    return receipt


def deliver(job: Job, video: Video, outcome: Outcome, scratch: Path) -> Outcome:
    """The receipt first claims the name and last vouches for it, so a kill in between means a redo."""
    name, earlier = video.name, check_free(job, video)  # again, since another run may share the output
    own = earlier.sizes if earlier and earlier.is_of(job, video) else {}
    current = earlier and (earlier.settings, earlier.video) == (job.settings, video.version)
    kept = [end for end in own if current or end in job.endings]
    aside = _set_aside(job, name, {*job.endings, *(earlier.sizes if earlier else ())} - {*kept})

    files = {end: scratch / (RESULT + end) for end in job.endings}
    receipt = Receipt(
        job.settings,
        video.version,
        {end: own[end] for end in kept} | {end: file.stat().st_size for end, file in files.items()},
        outcome.frames,
        outcome.damage,
        job.source.address(name),
        fingerprint(job, video),
        outcome.counts,
    )
    write_receipt(job, name, replace(receipt, settings=None), scratch)
    for end, file in files.items():
        job.output.publish(file, name + end)  # the video's suffix stays, or a.mp4 and a.mkv would collide
    write_receipt(job, name, receipt, scratch)
    return replace(outcome, set_aside=aside)


def withdraw(job: Job, failed: Outcome) -> Outcome:
    """A video that now fails must not keep an earlier result where the current ones are."""
    try:
        receipt = read_receipt(job, failed.name)
        if not receipt or _from_elsewhere(job, failed.name, receipt):
            return failed
        return replace(failed, set_aside=_set_aside(job, failed.name, receipt.sizes))
    except Exception:  # each file system has errors of its own
        return replace(failed, failure=f"{failed.failure}; any result that it has is from an earlier run")


def _from_elsewhere(job: Job, name: str, receipt: Receipt) -> bool:
    return receipt.origin not in (None, job.source.address(name))


def _present(job: Job, name: str, endings: Iterable[str]) -> list[str]:
    return [end for end in sorted(endings) if job.output.fs.isfile(job.output.path(name + end))]


def _set_aside(job: Job, name: str, endings: Iterable[str]) -> tuple[str, ...]:
    names = tuple(name + end for end in _present(job, name, endings))
    for each in names:
        job.output.move(each, posixpath.join(job.earlier, each))
    return names
