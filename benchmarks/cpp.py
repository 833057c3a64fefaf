"""The C++ library's time against Python's on the sample clip, or its memory over a long run."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import tubelet
from tests.cpp import building, recording
from tubelet.export.portable import export_bundle

CLIP = 120  # frames; a run plays them forwards, then backwards


def run_cpp(tool, **settings):
    """For each lap: the frames so far, seconds, seconds inside the graphs, objects and resident bytes."""
    lines = building.run(tool, *recording.arguments(**settings)).splitlines()
    return [[float(number) for number in line.split()] for line in lines]


def run_python(engine, pictures, mode, detector, frames, lap):
    """The seconds and objects of the last lap."""
    stream, both_ways = engine.stream(mode=mode, detector=detector, images=False), pictures + pictures[::-1]
    for pushed in range(frames):
        if pushed % lap == 0:
            start, objects = time.perf_counter(), 0
        picture = both_ways[pushed % len(both_ways)]
        objects += sum(
            map(len, stream.push(picture.image, detections=None if detector else picture.detections))
        )
    return time.perf_counter() - start, objects


def compare(tool, pictures, repeats, name, **common):
    for picture in pictures:
        picture.image.flags.writeable = False  # so that Python makes no copy, as C++ makes none
    engine = tubelet.Engine(common["bundle"], backend="cpu", threads=common["threads"])
    print("| Mode | Detections | Python, ms a frame | C++, ms a frame | C++ outside the graphs |")
    print("|---|---|---|---|---|")
    for detector, lap in [(False, CLIP), (True, CLIP // 2)]:
        for mode in ("live", "clip"):
            run = {"mode": mode, "frames": 2 * lap, "lap": lap}  # the first lap warms up
            python, cpp, outside = [], [], []
            for _ in range(repeats):  # in turn, so that both meet the same load
                seconds, expected = run_python(engine, pictures, detector=detector, **run)
                python.append(1000 * seconds / lap)
                _, seconds, inside, objects, _ = run_cpp(tool, detector=int(detector), **run, **common)[-1]
                cpp.append(1000 * seconds / lap)
                outside.append(1 - inside / seconds)
                if objects != expected:
                    raise SystemExit(f"{mode}: C++ reported {objects:.0f} objects, and Python {expected}")
            python, cpp, outside = map(statistics.median, (python, cpp, outside))
            source = name if detector else "given"
            print(f"| {mode} | {source} | {python:.2f} | {cpp:.2f} | {outside:.1%} |", flush=True)


def memory(tool, frames, mode, **common):
    print("| Frames | Resident memory, MB |\n|---|---|")
    for pushed, *_, resident in run_cpp(tool, mode=mode, frames=frames, lap=frames // 10, **common):
        print(f"| {pushed:,.0f} | {resident / 1e6:.1f} |")
    print(f"That includes {CLIP} decoded frames, which the benchmark holds.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for the dense stages")
    parser.add_argument("--repeats", type=int, default=1, help="runs of each case; the median is reported")
    parser.add_argument("--memory", choices=["live", "clip"], help="measure memory in this mode instead")
    parser.add_argument("--frames", type=int, default=100_000, help="for --memory")
    parser.add_argument("--detector", help="an ONNX file to time in place of DETR")
    args = parser.parse_args()
    building.build_release()
    tool, pictures = building.build_tool(building.RELEASE, "timing"), recording.street(CLIP)
    with tempfile.TemporaryDirectory() as scratch:
        common = {
            "bundle": export_bundle(Path(scratch, "bundle"), detector=args.detector).folder,
            "recording": recording.write(pictures, Path(scratch, "recording")),
            "threads": args.threads,
        }
        if args.memory:
            memory(tool, args.frames, args.memory, **common)
        else:
            compare(tool, pictures, args.repeats, Path(args.detector or "DETR").stem, **common)


if __name__ == "__main__":
    main()
