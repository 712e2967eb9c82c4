"""Hugging Face datasets, streaming. Arrow batches are its fastest; workers are slower."""

from collections.abc import Iterator
from typing import Any

import datasets

from harness.loaders import Batch, Job, Loader
from harness.mounts import BATCH, SEED


def load(job: Job, **options: object) -> Any:
    if job.s3_endpoint:
        options["storage_options"] = {"endpoint_url": job.s3_endpoint}
    builder = "parquet" if job.encoding == "parquet" else "json"
    return datasets.load_dataset(builder, data_files=job.urls, split="train", **options)


class Reader(Loader):
    def batches(self, state: Any = None) -> Iterator[Batch]:
        stream = load(self.job, streaming=True, cache_dir=self.job.cache)
        shuffled = stream.shuffle(seed=SEED, buffer_size=10_000, max_buffer_input_shards=16)
        self._dataset = shuffled.with_format("arrow")
        if state:
            self._dataset.load_state_dict(state)
        for table in self._dataset.iter(BATCH):
            yield table.to_pylist()

    def checkpoint(self, consumed: int) -> Any:
        return self._dataset.state_dict()
