"""Draws accuracy against throughput from the figures that `benchmarks.tradeoff` put in a results file."""

import argparse
import json
from itertools import groupby
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

# Colours that stay apart for colour-blind readers; each tracker also has its own marker.
STYLES = {
    "Tubelet": ("#0072b2", "o"),
    "BoT-SORT": ("#d55e00", "s"),
    "ByteTrack": ("#009e73", "^"),
    "OC-SORT": ("#cc79a7", "D"),
}


def draw(section):
    rows, machine = section["rows"], section["machine"]
    figure = Figure(figsize=(7.2, 4.2), layout="constrained")
    axes = figure.subplots()
    for tracker, group in groupby(rows, lambda row: row["tracker"]):
        own, (colour, marker) = sorted(group, key=lambda row: row["fps"]), STYLES[tracker]
        speeds, scores = ([row[key] for row in own] for key in ("fps", "HOTA"))
        width = 2.5 if tracker == "Tubelet" else 1.2
        axes.plot(speeds, scores, color=colour, marker=marker, linewidth=width, label=tracker)
        for row in own:
            if tracker in ("Tubelet", "BoT-SORT") or row is own[-1]:  # elsewhere the points crowd together
                place = {"xytext": (0, 8), "textcoords": "offset points", "ha": "center"}
                axes.annotate(row["setting"], (row["fps"], row["HOTA"]), size=8, color=colour, **place)
    axes.set_title("Accuracy against speed with YOLO11n, as it runs less often", loc="left")
    axes.set_xlabel(f"Frames a second on 1080p video ({machine['processor']}, {machine['cores']} cores)")
    axes.set_ylabel("HOTA on five pedestrian sequences, clip mode")
    axes.margins(0.06, 0.1)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower left")
    return figure


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("results", type=Path)
    options.add_argument("chart", type=Path, help=".svg or .png")
    args = options.parse_args()
    with rc_context({"svg.hashsalt": "tubelet"}):  # with no date, the same figures give the same file
        draw(json.loads(args.results.read_text())["tradeoff"]).savefig(args.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
