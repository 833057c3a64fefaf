"""Classes that share a track: those that detectors confuse, and those that a user tracks as one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tubelet.bundles.manifest import Manifest
from tubelet.detectors.names import checked_name
from tubelet.errors import TubeletError

# docs/detectors.md says how these were measured.
LOOK_ALIKES = (
    ("car", "truck", "bus"),
    ("cat", "dog"),
    ("chair", "couch"),
    ("cup", "bowl", "wine glass", "bottle"),
)


def default_groups(labels: Sequence[str]) -> tuple[int, ...]:
    """For each class, the first class of its group."""
    known = {name: group[0] for group in LOOK_ALIKES for name in group}
    first: dict[str, int] = {}
    names = (label.casefold() for label in labels)
    return tuple(first.setdefault(known.get(name, name), number) for number, name in enumerate(names))


def with_labels(manifest: Manifest, labels: tuple[str, ...]) -> Manifest:
    return replace(manifest, labels=labels, groups=default_groups(labels), reported=())


def with_groups(manifest: Manifest, chosen: Mapping[str, Sequence[str]]) -> Manifest:
    """chosen: classes to track and report as one, by that one's name, which is a label or becomes one."""
    labels = list(manifest.labels)
    groups, reported = (list(table or range(len(labels))) for table in (manifest.groups, manifest.reported))
    taken: dict[int, str] = {}
    for given, members in chosen.items():
        name = checked_name(given, "a group's name", "groups")
        if isinstance(members, str) or not members:
            raise TubeletError(f"group {name}: needs a list of classes, such as car, truck and bus")
        numbers = {number for member in members for number in _numbers(labels, member, name)}
        if name.casefold() not in map(str.casefold, labels):
            groups.append(len(labels))
            reported.append(len(labels))
            labels.append(name)
        own = _numbers(labels, name, name)
        for number in sorted({*numbers, *own}):
            if taken.setdefault(number, name) != name:
                raise TubeletError(
                    f"class {labels[number]!r}: in both {taken[number]} and {name}; put it in one group"
                )
        numbers.update(own)
        joined = {groups[number] for number in numbers}
        groups = [min(joined) if group in joined else group for group in groups]
        reported = [own[0] if {number, shown} & numbers else shown for number, shown in enumerate(reported)]
    return replace(manifest, labels=tuple(labels), groups=tuple(groups), reported=tuple(reported))


def _numbers(labels: Sequence[str], name: str, group: str) -> list[int]:
    wanted = " ".join(str(name).split()).casefold()
    if numbers := [number for number, label in enumerate(labels) if label.casefold() == wanted]:
        return numbers
    raise TubeletError(f"group {group}: class {name!r} is unknown; choose from {', '.join(labels)}")
