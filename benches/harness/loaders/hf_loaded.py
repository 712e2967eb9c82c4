"""Hugging Face datasets, downloaded and converted to Arrow, then shuffled whole."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from harness.loaders import Batch, Loader
from harness.loaders.hf_streaming import load
from harness.mounts import BATCH, SEED
from harness.reading import Lookup
from harness.workspace import CORES


class Reader(Loader):
    @cached_property
    def _dataset(self) -> Any:
        return load(self.job, cache_dir=self.job.prepared).with_format("arrow")

    def prepare(self) -> None:
        load(self.job, cache_dir=self.job.prepared, num_proc=CORES)

    def batches(self, state: int | None = None) -> Iterator[Batch]:
        shuffled = self._dataset.shuffle(seed=SEED, keep_in_memory=True)
        if state:
            shuffled = shuffled.select(range(state, len(shuffled)), keep_in_memory=True)
        for table in shuffled.iter(BATCH):
            yield table.to_pylist()

    def lookup(self) -> Lookup:
        return lambda numbers: self._dataset[numbers].to_pylist()
