"""Prints how long `cached_path URL CACHE` takes, and the path. Runs in its own environment."""

import sys
import time

from cached_path import cached_path

if __name__ == "__main__":
    start = time.perf_counter()
    path = cached_path(sys.argv[1], cache_dir=sys.argv[2], quiet=True)
    print(time.perf_counter() - start, path, sep="\n")
