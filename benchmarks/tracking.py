"""HOTA on the pedestrian sequences, at default settings but for `--classes person`."""

import itertools

import tubelet
from benchmarks.footage import (
    DETECTORS,
    PEDESTRIANS,
    cached_engine,
    hota,
    open_engine,
    pedestrians,
    with_mean,
)
from benchmarks.record import parser, record
from tubelet.media.mot import Rows


def score(engine, footage, split, cached=None, **options):
    """cached: the name of the detection files to read in place of the engine's detector."""
    scores, keyframes = {}, 0
    for folder, sequence in pedestrians(footage, split):
        file = cached and folder / "det" / f"{cached}.txt"
        chosen = {"classes": ["person"], "images": False, "detections": file, **options}
        frames = list(tubelet.track(folder, engine=engine, **chosen))
        scores[folder.name] = hota(folder, sequence, Rows.from_frames(frames))
        keyframes += sum(frame.keyframe for frame in frames)
    return {"keyframes": keyframes, **with_mean(scores)}


def rows(args):
    for detector in args.detectors:
        cached = detector if args.without or detector in args.cached else None
        engine = (cached_engine if cached else open_engine)(args, detector)
        if args.without:
            from benchmarks.ablations import without

            engine.backend = without(args.without, engine.bundle)
        for every, mode in itertools.product(args.every, args.mode):
            chosen = {"mode": mode, "every": every if every == "auto" else int(every)}
            figures = score(engine, args.footage, args.split, cached, **chosen)
            yield {"detector": detector, "cached": bool(cached), **chosen, **figures}


def main():
    options = parser(__doc__)
    options.add_argument("--split", choices=PEDESTRIANS, default="val")
    options.add_argument("--detectors", nargs="+", choices=DETECTORS, default=list(DETECTORS))
    options.add_argument(
        "--cached", nargs="*", default=["detr-r50"], help="the detectors to read from det/, and not run"
    )
    options.add_argument("--mode", nargs="+", choices=["clip", "live"], default=["clip", "live"])
    options.add_argument("--every", nargs="+", default=["auto"], metavar="N|auto")
    options.add_argument("--without", choices=["tpn", "gru", "camera"], help="take a part out")
    options.add_argument("--name", help="of these figures in the results file")
    args = options.parse_args()
    name = f"{args.split} without {args.without}" if args.without else args.split
    record(args, args.name or name, rows(args))


if __name__ == "__main__":
    main()
