"""`python -m benchmarks NAME` prints a table and, last, the same rows as JSON."""

import argparse
import dataclasses
import importlib
import json

from benchmarks.timing import Row

NAMES = ("decode", "train", "select", "cliques", "features", "tell", "start", "sweep", "scale", "memory")
_FORMATS = {
    "ours": ".4g",
    "peer": ".4g",
    "ratio": ".2f",
    "of_limit": ".0%",
    "compiling": ".1f",
    "ours_gb": ".1f",
    "peer_gb": ".1f",
}


def _print_row(row: Row) -> None:
    cells = []
    for column, number_format in _FORMATS.items():
        value = getattr(row, column)
        cells.append("" if value is None else format(value, number_format))
    print(f"{row.case:<54}", *(f"{cell:>9}" for cell in cells), "", row.peer_name, flush=True)


def main() -> None:
    """Runs the benchmarks that the command line names, and prints each row as it comes."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=(*NAMES, "all"))
    parser.add_argument("--random_weights", action="store_true", help="use the real shapes, and download nothing")
    parser.add_argument("--size", choices=("base", "large"), default="base", help="BART's, with --random_weights")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each side, after one to warm up")
    options = parser.parse_args()
    if options.random_weights and options.name in ("all", "tell", "start"):
        parser.error("tell and start need the bundled model's real base models")
    rows = []
    print(f"{'case':<54}", *(f"{column:>9}" for column in _FORMATS), " peer_name")
    for name in NAMES if options.name == "all" else [options.name]:
        benchmark = importlib.import_module(f"benchmarks.{name}")
        for row in benchmark.run(options):
            _print_row(row)
            rows.append(dataclasses.asdict(row))
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
