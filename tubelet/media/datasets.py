"""Finds the labelled sequences in a data set's folders."""

from collections.abc import Iterable
from pathlib import Path

from tubelet.errors import TubeletError
from tubelet.media.imagenet import annotations_of, read_imagenet
from tubelet.media.mot import Sequence, read_sequence


def find_sequences(folders: Iterable[Path]) -> list[Sequence]:
    """Each folder is a MOTChallenge sequence or a split of them, or an ImageNet split or a part of one."""
    sequences = []
    for folder in folders:
        if annotations := annotations_of(folder):
            found = list(read_imagenet(folder, annotations))
        else:
            # One level only: a data set's root would mix its splits.
            infos = [*folder.glob("seqinfo.ini"), *sorted(folder.glob("*/seqinfo.ini"))]
            found = [read_sequence(info.parent) for info in infos]
        if not found:
            raise TubeletError(
                f"{folder}: no labelled sequence; name one split, "
                "such as MOT17/train or ILSVRC2015/Data/VID/train"
            )
        sequences += found
    return sequences
