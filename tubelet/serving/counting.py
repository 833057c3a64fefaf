"""A counter's totals, as the server and batch runs give them."""

from tubelet.analytics.counting import Counter

Counts = dict[str, dict[str, dict[str, int]]]  # by line or zone, event and label


def counts_of(counter: Counter) -> Counts:
    return {
        name: {move: dict(labels) for move, labels in moves.items()} for name, moves in counter.counts.items()
    }
