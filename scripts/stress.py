"""Compares the search and the scores with naive references on awkward inputs, bounds checks on.

python scripts/stress.py [--count 5000] [--first 0]
"""

import argparse
import os
import sys
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.awkward import check

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--count", type=int, default=5000, help="how many inputs")
parser.add_argument("--first", type=int, default=0, help="the first seed")
options = parser.parse_args()

mismatches = 0
for seed in range(options.first, options.first + options.count):
    try:
        check(seed)
    except Exception as error:
        mismatches += 1
        print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
print(f"{options.count:,} inputs, {mismatches} mismatches")
sys.exit(mismatches > 0)
