"""A PyTorch dataset over a session's `batches/`.

python examples/batches.py /mnt/data/session
"""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, get_worker_info

Batch = list[dict[str, Any]]


class Batches(IterableDataset):
    """Yields whole batches, so give the DataLoader `batch_size=None`.

    Of n workers, each reads every nth batch, and the DataLoader puts them back in order.
    """

    def __init__(self, session: Path) -> None:
        self.folder = session / "batches"

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        first, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        for number in itertools.count(first, stride):
            try:
                with open(self.folder / f"{number}.jsonl", "rb") as lines:
                    batch = [json.loads(line) for line in lines]
            except FileNotFoundError:
                self.folder.stat()  # raises if it is the mount that is missing
                return
            yield batch


if __name__ == "__main__":
    for batch in DataLoader(Batches(Path(sys.argv[1])), batch_size=None, num_workers=2):
        print(json.dumps(batch))
