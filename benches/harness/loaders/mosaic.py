"""Mosaic Streaming, with a worker pinned to each core.

Unpinned, its two helper threads fight the reader for the GIL, and it is ten times slower.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

from streaming import MDSWriter, StreamingDataset
from streaming.base.util import merge_index
from torch.utils.data import DataLoader

from harness.loaders import Batch, Loader, local_records
from harness.mounts import BATCH, SEED
from harness.reading import Lookup
from harness.workspace import CORES


def _convert(file: str, output: str) -> None:
    with MDSWriter(out=output, columns={"id": "int", "text": "str"}) as writer:
        for record in local_records(file):
            writer.write(record)


def _pin(worker: int) -> None:
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[worker]})


class Reader(Loader):
    def prepare(self) -> None:
        outputs = [f"{self.job.prepared}/{n:03}" for n in range(len(self.job.files))]
        with ProcessPoolExecutor(CORES) as pool:
            list(pool.map(_convert, self.job.files, outputs))
        merge_index([str(Path(output, "index.json")) for output in outputs], self.job.prepared)

    @cached_property
    def _dataset(self) -> Any:
        os.environ["S3_ENDPOINT_URL"] = self.job.s3_endpoint
        return StreamingDataset(
            remote=self.job.url,
            local=self.job.cache,
            shuffle=True,
            shuffle_seed=SEED,
            batch_size=BATCH,
        )

    @cached_property
    def _loader(self) -> Any:
        # Forked workers would share the connection that fetched the index, and mix their answers.
        for stream in self._dataset.streams:
            stream._downloader.clean_up()
        return DataLoader(
            self._dataset,
            BATCH,
            num_workers=CORES,
            collate_fn=list,
            worker_init_fn=_pin,
            persistent_workers=True,
        )

    def batches(self, state: Any = None) -> Iterator[Batch]:
        self._dataset.next_epoch = 0
        if state:
            self._dataset.load_state_dict(state)
        yield from self._loader

    def checkpoint(self, consumed: int) -> Any:
        return self._dataset.state_dict(consumed, from_beginning=True)

    def lookup(self) -> Lookup:
        return lambda numbers: [self._dataset[number] for number in numbers]
