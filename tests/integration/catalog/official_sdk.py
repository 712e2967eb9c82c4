"""Drives the stand-in with Yandex's own SDK: `official_sdk.py DISCOVERY FOLDER FILE PUSHED_ID`.

FILE holds over 10 MiB of records, which recordfs has pushed as PUSHED_ID. This takes a copy of it
through the whole life cycle, and prints the id of one more, which it leaves for recordfs to read.
"""

import json
import sys
from pathlib import Path
from typing import Any

from yandex_ai_studio_sdk import AIStudio
from yandex_ai_studio_sdk.auth import APIKeyAuth
from yandex_ai_studio_sdk.exceptions import DatasetValidationError

TASK = "TextToTextGeneration"


def main() -> None:
    discovery, folder, file, pushed_id = sys.argv[1:]
    # Without `auth` the SDK would look for a cloud's metadata server.
    sdk = AIStudio(folder_id=folder, endpoint=discovery, auth=APIKeyAuth("test-key"), verify=False)

    def upload(path: str, name: str, **options: Any) -> Any:
        draft = sdk.datasets.draft_from_path(
            path, task_type=TASK, upload_format="jsonlines", name=name, labels={"by": "sdk"}
        )
        return draft.upload_deferred(**options).wait(poll_interval=0.05)

    records = [json.loads(line) for line in Path(file).read_text().splitlines()]
    assert list(sdk.datasets.get(pushed_id).read()) == records

    whole = upload(file, "whole")
    assert (whole.status.name, whole.rows) == ("READY", len(records))
    whole.update(description="changed")
    assert (whole.name, whole.description, whole.labels) == ("whole", "changed", {"by": "sdk"})
    assert [found.id for found in sdk.datasets.list(name_pattern="whole")] == [whole.id]
    assert [found.upload_format for found in sdk.datasets.list_upload_schemas(TASK)] == [
        "jsonlines"
    ]
    whole.delete()
    assert not list(sdk.datasets.list(name_pattern="whole"))

    Path("bad.jsonl").write_text('{"text": "a"}\n{"id": 2}\n')
    try:
        upload("bad.jsonl", "bad")
    except DatasetValidationError as error:
        assert [found.rows for found in error.errors] == [(2,)]
    else:
        raise AssertionError("a record with no text was accepted")

    print(upload(file, "parts", chunk_size=5 << 20).id)


if __name__ == "__main__":
    main()
