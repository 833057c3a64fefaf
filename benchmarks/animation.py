"""Tracks a video, and draws it as the small GIF of the README."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from PIL import Image

import tubelet
from tubelet.media.drawing import Painter

WIDTH = 576
STEADY = 14  # a pixel that changes by less keeps its colour, since a GIF stores only what changes


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("video", type=Path)
    options.add_argument("gif", type=Path)
    options.add_argument("--frames", type=int, default=60)
    args = options.parse_args()
    run = tubelet.track(args.video)
    painter = Painter(run.source.width, run.source.height)
    size = WIDTH, WIDTH * run.source.height // run.source.width
    images = []
    for frame in itertools.islice(run, args.frames):
        image = np.asarray(Image.fromarray(painter.paint(frame)).resize(size, Image.Resampling.LANCZOS))
        if images:
            changed = np.abs(image.astype(int) - images[-1]).max(-1, keepdims=True) > STEADY
            image = np.where(changed, image, images[-1])
        images.append(image)
    palette = Image.fromarray(np.vstack(images[::10])).quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (
        Image.fromarray(each).quantize(palette=palette, dither=Image.Dither.NONE) for each in images
    )
    first.save(
        args.gif,
        save_all=True,
        append_images=rest,
        duration=1000 / run.source.frame_rate,
        loop=0,
        optimize=True,
    )


if __name__ == "__main__":
    main()
