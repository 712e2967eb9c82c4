"""Grain over local ArrayRecord files: a worker a core, and each batch parsed in one call."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import grain
import orjson
from absl import flags
from array_record.python.array_record_module import ArrayRecordWriter

from harness.loaders import Batch, Loader, local_lines
from harness.mounts import BATCH, SEED
from harness.reading import Lookup
from harness.workspace import CORES

flags.FLAGS.mark_as_parsed()  # Grain's workers read absl's flags


def _convert(file: str, output: str) -> None:
    writer = ArrayRecordWriter(output, "group_size:1,uncompressed")
    for line in local_lines(file):
        writer.write(line)
    writer.close()


def _json_array(lines: Sequence[bytes]) -> bytes:
    return b"[" + b",".join(lines) + b"]"


class Reader(Loader):
    def _outputs(self) -> list[str]:
        return [f"{self.job.prepared}/{Path(file).name}.array_record" for file in self.job.files]

    def prepare(self) -> None:
        with ProcessPoolExecutor(CORES) as pool:
            list(pool.map(_convert, self.job.files, self._outputs()))

    def batches(self, state: Any = None) -> Iterator[Batch]:
        source = grain.sources.ArrayRecordDataSource(self._outputs())
        dataset = (
            grain.MapDataset.source(source)
            .shuffle(seed=SEED)
            .batch(BATCH, batch_fn=_json_array)
            .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
            .mp_prefetch(grain.MultiprocessingOptions(CORES, per_worker_buffer_size=8))
        )
        self._iterator = iter(dataset)
        if state:
            self._iterator.set_state(state)
        try:
            for batch in self._iterator:
                yield orjson.loads(batch)
        finally:
            self._iterator.close()

    def checkpoint(self, consumed: int) -> Any:
        return self._iterator.get_state()

    def lookup(self) -> Lookup:
        source = grain.sources.ArrayRecordDataSource(self._outputs())
        return lambda numbers: [orjson.loads(source[number]) for number in numbers]
