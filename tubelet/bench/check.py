"""`tubelet doctor --check`: tracks the sample clip on a back end, times it, and compares with the CPU."""

import logging
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np

from tubelet.api import track
from tubelet.boxes import iou
from tubelet.engine.comparison import LEAST_IOU
from tubelet.engine.engine import Engine
from tubelet.engine.options import Mode
from tubelet.engine.samples import CLIP
from tubelet.frame import Frame

LEAST_AGREEMENT = 0.7  # one object of four may rightly fall on the other side of the start score
MOST_WARNINGS = 1000


@dataclass
class Trial:
    """One back end on the clip. Each dictionary is by mode."""

    precision: str | None = None
    frames: dict[str, list[Frame]] = field(default_factory=dict)
    first_seconds: dict[str, float] = field(default_factory=dict)  # with loading, building and capturing
    seconds: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def run_apart(options: dict[str, Any], timed: bool = True) -> Trial:
    """In a process of its own: a CUDA error spoils its process for good, and a crash is a finding too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(run_trial, options, timed).result()
        except BrokenProcessPool:
            return Trial(error="its process crashed")


def run_trial(options: dict[str, Any], timed: bool = True) -> Trial:
    """options: those of `Engine`; timed: track the clip a second time, once all is loaded."""
    trial, log = Trial(), BufferingHandler(MOST_WARNINGS)
    logging.getLogger("tubelet").addHandler(log)
    try:
        engine = Engine(**options)
        trial.precision = engine.backend.precision
        modes: list[Mode] = ["live", "clip"] if "live.rgb" in engine.bundle.manifest.programs else ["clip"]
        for mode in modes:
            for seconds in [trial.first_seconds, trial.seconds][: 1 + timed]:
                began = time.perf_counter()
                trial.frames[mode] = list(track(CLIP, engine=engine, mode=mode, images=False))
                seconds[mode] = time.perf_counter() - began
    except Exception as error:  # whatever it is, the report is the place for it
        trial.error = f"{type(error).__name__}: {error}"
    finally:
        logging.getLogger("tubelet").removeHandler(log)
    trial.warnings = [record.getMessage() for record in log.buffer]
    return trial


def judge(trial: Trial, reference: Trial) -> dict[str, Any]:
    """A back end's entry in the report."""
    modes = {
        mode: {
            "agreement": round(agreement(trial.frames[mode], reference.frames[mode]), 3),
            "objects": sum(map(len, trial.frames[mode])),
            "frames_per_second": round(len(trial.frames[mode]) / seconds, 1),
            "first_run_seconds": round(trial.first_seconds[mode], 2),
        }
        for mode, seconds in trial.seconds.items()
    }
    passed = not trial.error and all(each["agreement"] >= LEAST_AGREEMENT for each in modes.values())
    return {
        "passed": passed,
        "precision": trial.precision,
        "modes": modes,
        "warnings": trial.warnings,
        "error": trial.error,
    }


def agreement(found: list[Frame], expected: list[Frame]) -> float:
    """The share of both runs' boxes that the other has too, in that place and of that class."""
    matched: list[bool] = []
    for ours, theirs in zip(found, expected, strict=True):
        same = (iou(ours.boxes, theirs.boxes) >= LEAST_IOU) & (ours.class_ids[:, None] == theirs.class_ids)
        matched += [*same.any(0), *same.any(1)]
    return float(np.mean(matched)) if matched else 1.0
