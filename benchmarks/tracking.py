"""HOTA on the pedestrian sequences, with their cached detections in place of the detector."""

import itertools
from dataclasses import replace

import tubelet
from benchmarks.footage import PEDESTRIANS, describe_scores, detection_files, parser
from tubelet.media.mot import Rows

MIN_SCORE = {"val": 0.993, "train": 0.99}


def main():
    options = parser(__doc__)
    options.add_argument("--split", nargs="+", choices=PEDESTRIANS, default=list(PEDESTRIANS))
    options.add_argument("--mode", nargs="+", choices=["clip", "live"], default=["clip", "live"])
    options.add_argument("--every", nargs="+", default=["auto"], metavar="N|auto")
    options.add_argument("--detections", default="detr-r50", help="which file of each det/ folder")
    options.add_argument("--min-score", type=float, help=f"default: {MIN_SCORE}")
    options.add_argument(
        "--without",
        choices=["tpn", "gru", "affinity", "ed-lstm", "ed-lstm-training"],
        help="take a learned part out",
    )
    args = options.parse_args()
    engine = tubelet.Engine(args.bundle, backend="cpu", precision="fp32")
    if args.without:
        from benchmarks.ablations import without

        engine = tubelet.Engine(args.bundle, backend=without(args.without, engine.bundle))
    for split, every, mode in itertools.product(args.split, args.every, args.mode):
        pairs, keyframes = [], []
        for sequence, path in detection_files(args.footage, split, args.detections):
            run = tubelet.track(
                sequence.source,
                engine=engine,
                mode=mode,
                every=every if every == "auto" else int(every),
                min_score=args.min_score or MIN_SCORE[split],
                detections=path,
            )
            frames = [replace(frame, image=None) for frame in run]
            pairs.append((sequence, Rows.from_frames(frames)))
            keyframes += [frame.keyframe for frame in frames]
        calls = f"{sum(keyframes)} keyframes in {len(keyframes)}"
        print(f"{split:5} {mode} every {every:4}  {describe_scores(pairs)}  {calls}", flush=True)


if __name__ == "__main__":
    main()
