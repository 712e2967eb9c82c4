"""Mounting a source with recordfs or rclone, and always unmounting it."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import workspace
from harness.processes import STOP_SECONDS, Failure, background, run
from harness.servers import rclone_s3_flags

BATCH = 256
SEED = 7


@dataclass(frozen=True)
class Mount:
    directory: Path
    pid: int


def binary() -> str:
    return os.environ["RECORDFS_BIN"]


def _detach(directory: Path) -> None:
    subprocess.run(["fusermount3", "-uzq", directory], check=False, stderr=subprocess.DEVNULL)


@contextmanager
def recordfs(
    source: str | Path, cache: Path, *flags: str, batch_size: int = BATCH
) -> Iterator[Mount]:
    directory = Path(tempfile.mkdtemp(prefix="mount-", dir=cache.parent))
    session = ["--seed", str(SEED), "--batch-size", str(batch_size)]
    pid = None
    run([binary(), "mount", source, directory, "--cache-dir", cache, *session, *flags])
    try:
        pid = int(json.loads((directory / ".recordfs/stats.json").read_bytes())["pid"])
        yield Mount(directory, pid)
    except OSError as error:
        log = (directory / ".recordfs/errors.log").read_text()
        raise Failure(f"{error}; errors.log says: {log[-1000:]}") from error
    finally:
        try:
            subprocess.run([binary(), "unmount", directory], check=True, timeout=STOP_SECONDS)
        except subprocess.SubprocessError:
            if pid is not None:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            _detach(directory)
            raise


@contextmanager
def rclone(url: str, cache: Path, s3_endpoint: str = "") -> Iterator[Mount]:
    directory = Path(tempfile.mkdtemp(prefix="mount-", dir=cache.parent))
    if url.startswith("s3://"):
        remote = [f":s3:{url.removeprefix('s3://')}", str(directory), *rclone_s3_flags(s3_endpoint)]
    else:
        remote = [":http:", str(directory), "--http-url", url]
    caching = ["--read-only", "--vfs-cache-mode", "full", "--cache-dir", str(cache)]
    caching += ["--buffer-size", "0"]  # as fast, and random reads would fill gigabytes of buffers
    command = [str(workspace.tool("rclone")), "mount", *remote, *caching]
    try:
        with background(command, directory.is_mount) as pid:
            yield Mount(directory, pid)
    finally:
        _detach(directory)
