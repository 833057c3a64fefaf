"""Hands a camera's open visits from a run that is killed to the next, so that no one enters twice."""

import contextlib
import json
import math

from tubelet.analytics.counting import Counter, Event
from tubelet.frame import Frame
from tubelet.media.claims import Claim
from tubelet.media.growing import SYNC_SECONDS


class Handover:
    def __init__(self, claim: Claim, counter: Counter, first: Frame) -> None:
        """claim: of a file that grows in place, so that its draft is free."""
        self._claim, self._counter, self._saved, self._text = claim, counter, -math.inf, ""
        with contextlib.suppress(OSError, ValueError):  # none was left, or a power cut emptied it
            counter.resume(json.loads(claim.visits.read_text()), first)

    def update(self, frame: Frame, events: list[Event]) -> None:
        """Before the events are written: one that is lost does less harm than one that is repeated."""
        if events or frame.time - self._saved >= SYNC_SECONDS:
            self._saved, text = frame.time, json.dumps(self._counter.visits())
            if text != self._text:
                with contextlib.suppress(OSError):  # the events' file will tell of it
                    self._claim.draft.write_text(text)
                    self._claim.draft.replace(self._claim.visits)
                    self._text = text

    def close(self) -> None:
        """The visits have had their exits."""
        with contextlib.suppress(OSError):
            self._claim.visits.unlink()
