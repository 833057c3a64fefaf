"""Prints a benchmark's figures as a Markdown table, and keeps them in a results file."""

import json
from pathlib import Path

from benchmarks import footage
from tubelet.bench.machine import describe_machine

RESULTS = Path(__file__).with_name("results")


def parser(description):
    options = footage.parser(description)
    options.add_argument("--json", type=Path, help="a results file to keep the figures in, beside its others")
    return options


def record(args, name, rows):
    """rows: dictionaries with the same keys. Each is printed as it comes."""
    kept = []
    for row in rows:
        if not kept:
            print(f"\n{name}\n\n{_line(key.replace('_', ' ') for key in row)}\n{'|---' * len(row)}|")
        kept.append(
            {key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in row.items()}
        )
        print(_line(map(_cell, row.values())), flush=True)
    if args.json:
        results = json.loads(args.json.read_text()) if args.json.exists() else {}
        results[name] = {"machine": describe_machine(), "rows": kept}
        args.json.parent.mkdir(parents=True, exist_ok=True)
        args.json.write_text(json.dumps(results, indent=1) + "\n")


def _line(cells):
    return f"| {' | '.join(cells)} |"


def _cell(value):
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"
    return "" if value is None else str(value)
