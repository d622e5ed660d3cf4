#!/usr/bin/env python3
"""Say how often the operations in each band of `confidence` are right.

  confidence.py LAKEDIFF FOLDER...

The cases, and what counts as right, are those of score.py.
"""

import argparse
import json
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import score

FLOORS = [0.0, 0.6, 0.8, 0.95]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lakediff")
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()

    reported, right = Counter[int](), Counter[int]()
    for path in sorted(path for folder in arguments.folders for path in folder.rglob("truth.json")):
        truth = json.loads(path.read_text())
        expected = score.comparable(truth["operations"], truth)
        for operation in score.run(arguments.lakediff, path.parent, truth.get("flags", [])):
            band = bisect_right(FLOORS, operation["confidence"]) - 1
            for found in score.traced(score.comparable([operation], truth)):
                reported[band] += 1
                right[band] += found in expected
    for band, floor in enumerate(FLOORS):
        print(f"from {floor:.2f}: {right[band]} of {reported[band]} right")


if __name__ == "__main__":
    main()
