"""How soon Chromium shows a report of 5,000 tracks, each a crooked path of 30 boxes over the sample clip."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.media.browser import chromium, show
from tubelet.cli.main import main as command

VIDEO, FRAMES, RATE = Path(__file__).parents[1] / "examples/street.mp4", 120, 10
TRACKS, LIFE, OPENINGS = 5000, 30, 3


def write_results(path):
    rng, frames = np.random.default_rng(0), [[] for _ in range(FRAMES)]
    for id in range(1, TRACKS + 1):
        corners = rng.uniform(100, 400, 2) + rng.normal(rng.normal(0, 3, 2), 5, (LIFE, 2)).cumsum(0)
        for index, (x, y) in enumerate(corners.round(2).tolist(), rng.integers(FRAMES - LIFE + 1)):
            frames[index].append({"id": id, "label": "person", "score": 0.9, "box": [x, y, x + 40, y + 90]})
    lines = ({"frame": index, "time": index / RATE, "objects": each} for index, each in enumerate(frames))
    path.write_text("\n".join(map(json.dumps, lines)))


def processor_seconds(session):
    """Of all the browser's processes that are alive."""
    return {each["id"]: each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"]}


def open_once(browser, report):
    session = browser.new_browser_cdp_session()
    with browser.new_page(viewport={"width": 1280, "height": 900}) as page:
        page.wait_for_timeout(3000)  # for the new window to settle
        before, began = processor_seconds(session), time.perf_counter()
        show(page, report)
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        seconds, after = time.perf_counter() - began, processor_seconds(session)
    return seconds, sum(spent - before.get(id, 0) for id, spent in after.items())


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results, report = Path(scratch, "tracks.jsonl"), Path(scratch, "report.html")
        write_results(results)
        command(
            ["replay", str(results), "--source", str(VIDEO), "--line", "400,0,400,576", "-o", str(report)]
        )
        with chromium() as browser:
            openings = [open_once(browser, report) for _ in range(OPENINGS)]
        wall, processor = map(statistics.median, zip(*openings, strict=True))
        print(f"{report.stat().st_size / 1e6:.1f} MB, in {wall:.1f} s; processor: {processor:.1f} s")


if __name__ == "__main__":
    main()
