"""recordfs with its default settings, read as any Python program would."""

import io
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import orjson

from harness import mounts, reading
from harness.loaders import Batch, Loader


class Reader(Loader):
    def batches(self, state: str | None = None) -> Iterator[Batch]:
        self.close()  # a mount's session is read once, so each pass mounts again
        flags = ["--endpoint-url", self.job.s3_endpoint] if self.job.s3_endpoint else []
        mount = self.enter_context(mounts.recordfs(self.job.url, Path(self.job.cache), *flags))
        self.daemons = [mount.pid]
        self._root = mount.directory
        for batch in reading.batches(self._root / (f"sessions/{state}" if state else "session")):
            yield list(map(orjson.loads, io.BytesIO(batch)))

    def checkpoint(self, consumed: int) -> str:
        return (self._root / "session/state").read_text().strip()

    def lookup(self) -> reading.Lookup:
        reader = self.enter_context(closing(reading.OffsetReader.of_recordfs(self._root)))
        # rclone's pages are in memory by now, from its epochs; an epoch here reads other files.
        reading.read_through(reader.descriptors[0])
        return reader.read
