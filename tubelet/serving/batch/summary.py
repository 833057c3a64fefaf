"""Takes a batch run to its end at the terminal: progress bar, Ctrl-C, closing summary."""

import collections
import contextlib
import signal
import time
from collections.abc import Iterator

from tqdm import tqdm

from tubelet.analytics.counting import describe
from tubelet.serving.batch.job import Outcome
from tubelet.serving.batch.run import Batch


def run_and_report(batch: Batch, scheduler: str | None) -> list[Outcome]:
    """The summary is printed also if the run is cut short, once any video has an outcome."""
    outcomes: list[Outcome] = []
    began = time.perf_counter()
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.closing(batch.run(scheduler)) as run:
            for outcome in tqdm(run, total=len(batch), unit="video", disable=None, leave=False):
                outcomes.append(outcome)
    finally:
        signal.signal(signal.SIGTERM, previous)
        if outcomes:
            print(*_summary(batch, outcomes, time.perf_counter() - began), sep="\n", flush=True)
    return outcomes


def _summary(batch: Batch, outcomes: list[Outcome], seconds: float) -> Iterator[str]:
    tracked = [each for each in outcomes if not each.skipped and not each.failure]
    skipped, left = sum(each.skipped for each in outcomes), len(batch) - len(outcomes)
    yield (
        f"{len(batch)} videos: {len(tracked)} tracked, {skipped} already done, "
        f"{len(outcomes) - len(tracked) - skipped} failed{f', {left} left' if left else ''}"
    )
    if tracked:
        frames = sum(each.frames for each in tracked)
        yield f"{frames} frames, {frames / seconds:.1f} frames a second, written to {str(batch.job.output)!r}"
    yield from _totals(outcomes)
    if batch.listing.others:
        yield f"Note: {batch.listing.others} other files are not named like videos"
    if aside := sorted(name for each in outcomes for name in each.set_aside):
        yield (
            f"Moved to {batch.job.output.address(batch.job.earlier)!r}, as no longer current: "
            + ", ".join(map(repr, aside))
        )
    for each in sorted(outcomes, key=lambda each: (bool(each.failure), each.name)):
        if each.failure or each.damage:
            yield f"{'Failed' if each.failure else 'Damaged'}: {each.name!r}: {each.failure or each.damage}"


def _totals(outcomes: list[Outcome]) -> Iterator[str]:
    """Over all the videos that have results, also from earlier runs."""
    totals: dict[str, dict[str, collections.Counter[str]]] = {}
    for outcome in outcomes:
        for name, moves in outcome.counts.items():
            for move, labels in moves.items():
                totals.setdefault(name, {}).setdefault(move, collections.Counter()).update(labels)
    for name, total in totals.items():
        if "enter" in total:
            yield f"Visits to {name}: {describe(total['exit'])}"
        else:
            yield f"Across {name}: " + "; ".join(f"{move} {describe(each)}" for move, each in total.items())
