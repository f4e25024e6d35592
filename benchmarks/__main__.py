"""`python -m benchmarks NAME` prints a table and, last, the same rows as JSON."""

import argparse
import dataclasses
import importlib
import json

NAMES = ("decode", "cliques", "scale", "memory")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--random_weights", action="store_true", help="use the real shapes, and download nothing")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each side, after one to warm up")
    options = parser.parse_args()
    rows = []
    print(f"{'case':<46}{'ours, s':>10}{'first run':>11}{'peer, s':>10}{'ratio':>8}  peer")
    for row in importlib.import_module(f"benchmarks.{options.name}").run(options):
        times = f"{row.ours:>10.4g}{row.first_run:>11.3g}{row.peer:>10.4g}"
        print(f"{row.case:<46}{times}{row.ratio:>8.2f}  {row.peer_name}", flush=True)
        rows.append(dataclasses.asdict(row))
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
