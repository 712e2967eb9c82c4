"""An rclone mount of the shards, a hand-made offset index, and a `pread` for each record."""

from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np

from harness import mounts, reading
from harness.loaders import Batch, Loader

# rclone's own default for parallel transfers.
FETCHERS = 4


class Reader(Loader):
    # It crawls until the shards are downloaded, so its early pace says nothing of the rest.
    cold_boxes = 9

    def _index(self, file: str) -> Path:
        return Path(self.job.prepared, Path(file).name)

    def prepare(self) -> None:
        for file in self.job.files:
            self._index(file).write_bytes(reading.line_offsets(Path(file)))

    @cached_property
    def _reader(self) -> reading.OffsetReader:
        job = self.job
        mount = self.enter_context(mounts.rclone(job.url, Path(job.cache), job.s3_endpoint))
        self.daemons = [mount.pid]
        files = [mount.directory / Path(file).name for file in job.files]
        offsets = [array("Q", self._index(file).read_bytes()) for file in job.files]
        return self.enter_context(closing(reading.OffsetReader(files, offsets)))

    def _fetch_ahead(self) -> None:
        """Reads the shards through, beside the epoch: far faster than a page at a time."""
        descriptors = self._reader.descriptors
        pool = ThreadPoolExecutor(FETCHERS)
        self.callback(pool.shutdown, cancel_futures=True)
        for descriptor in descriptors:
            pool.submit(reading.read_through, descriptor)

    def batches(self, state: int | None = None) -> Iterator[Batch]:
        fetching = bool(self.daemons)
        order = np.random.default_rng(mounts.SEED).permutation(self.job.records)
        for start in range(state or 0, len(order), mounts.BATCH):
            yield self._reader.read(order[start : start + mounts.BATCH].tolist())
            if not fetching:  # only now, or it would hold up the first batch
                self._fetch_ahead()
                fetching = True

    def lookup(self) -> reading.Lookup:
        return self._reader.read
