"""LitData, read with no workers, which is its fastest here."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

import litdata

from harness.loaders import Batch, Loader, local_records
from harness.mounts import BATCH, SEED
from harness.reading import Lookup, Record
from harness.workspace import CORES


class Reader(Loader):
    def prepare(self) -> None:
        litdata.optimize(
            local_records,
            self.job.files,
            self.job.prepared,
            chunk_bytes="64MB",
            num_workers=CORES,
            reorder_files=False,
            keep_data_ordered=True,
            start_method="fork",  # or its workers' imports would be timed
            verbose=False,
        )

    def batches(self, state: Any = None) -> Iterator[Batch]:
        self._dataset = litdata.StreamingDataset(
            self.job.url.rstrip("/"),
            cache_dir=self.job.cache,
            shuffle=True,
            seed=SEED,
            max_cache_size="100GB",
            storage_options={"endpoint_url": self.job.s3_endpoint},
        )
        if state:
            self._dataset.load_state_dict(state)
        records: Iterator[Record] = (record for record in self._dataset)
        yield from map(list, batched(records, BATCH))

    def checkpoint(self, consumed: int) -> Any:
        return self._dataset.state_dict(consumed, num_workers=0, batch_size=BATCH)

    def lookup(self) -> Lookup:
        # The local copy stands for a full cache: indexing the remote one raises an error.
        dataset = litdata.StreamingDataset(self.job.prepared, batch_decode=0)

        def read(numbers: list[int]) -> Batch:
            found = {number: dataset[number] for number in sorted(numbers)}  # chunk by chunk
            return [found[number] for number in numbers]

        return read
