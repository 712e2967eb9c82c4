"""`recordfs serve` against the data server that it replaces, on the same directory."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import orjson

from harness import mounts, reading, usage
from harness.bench import Bench
from harness.processes import Failure, background, debian_program, free_ports, listening, run
from harness.results import NO_LARGER, Row, Target, ratio_at_least

KEY_HEADER, KEY = "X-Infimory-Api-Key", "benchmark-key"
REFERENCE = "the reference server"
# The reference's backlog is 5, so more clients than this would stall it.
CLIENTS = 4
LOAD_SECONDS = 2
CROWD, CROWD_REQUESTS = 256, 10
# A client of the crowd gives up after this: time for TCP to repeat a dropped connection twice.
PATIENCE_SECONDS = 5
ABANDONED = 100_000
# How a server may refuse a session beyond its cap.
REFUSALS = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


@dataclass(frozen=True)
class Server:
    port: int
    pid: int
    records: int


class Client(HTTPConnection):
    def __init__(self, server: Server, timeout: float | None = None) -> None:
        super().__init__("127.0.0.1", server.port, timeout)

    def get(self, path: str, tolerated: tuple[HTTPStatus, ...] = ()) -> Any:
        self.request("GET", path, headers={KEY_HEADER: KEY})
        response = self.getresponse()
        body = response.read()
        if response.status in tolerated:
            return None
        if response.status != HTTPStatus.OK:
            raise Failure(f"{path} answered {response.status}: {body[:200]!r}")
        return orjson.loads(body)


@contextmanager
def _serve(bench: Bench, reference: bool = False) -> Iterator[Server]:
    data = bench.corpus.shards()
    (port,) = free_ports(1)
    with bench.scratch() as scratch:
        command: list[str | int | Path]
        if not reference:
            command = [mounts.binary(), "serve", "--cache-dir", scratch / "cache"]
        elif script := os.environ.get("RECORDFS_REFERENCE_SERVER"):
            command = [sys.executable, script]
        else:
            raise Failure("set RECORDFS_REFERENCE_SERVER to the path of data_server.py")
        key_file, config = scratch / "key", scratch / "config.yaml"
        key_file.write_text(KEY + "\n")
        config.write_text(f'data:\n  data_server_api_key_file: "{key_file}"\n')
        command += ["--config-file", config, "--data-root", data.directory]
        command += ["--index-root", scratch / "index", "--host", "127.0.0.1", "--port", port]
        with background(command, lambda: listening(port)) as pid:
            server = Server(port, pid, data.records)
            with closing(Client(server)) as client:
                reading.expect(client.get("/v1/meta")["total_records"], data.records)
            yield server


def _session_rate(server: Server) -> float:
    with closing(Client(server)) as client:
        start = time.perf_counter()
        session = client.get(f"/v1/session/open?seed={mounts.SEED}")["session_id"]
        path = f"/v1/session/next?session_id={session}&batch_size={mounts.BATCH}"
        records = 0
        while time.perf_counter() - start < LOAD_SECONDS:
            batch = client.get(path)
            records += len(batch["texts"])
            if batch["exhausted"]:
                reading.expect(records, server.records)
                break
        return records / (time.perf_counter() - start)


def _sample_rate(server: Server) -> float:
    command: list[str | int | Path] = [debian_program("wrk", "wrk"), "-t", 1, "-c", CLIENTS]
    command += ["-d", LOAD_SECONDS, "-H", f"{KEY_HEADER}: {KEY}"]
    command += ["-s", Path(__file__).with_name("sample.lua"), f"http://127.0.0.1:{server.port}"]
    load: dict[str, float] = orjson.loads(run([*command, "--", server.records]).splitlines()[-1])
    if load["errors"] or not load["requests"]:
        raise Failure(f"{load['errors']} of {load['requests']} requests failed")
    return load["requests"] / load["seconds"]


def _failed_clients(server: Server) -> int:
    """Of a crowd that connects at once. wrk would not count a client that is never answered."""
    together = threading.Barrier(CROWD)

    def fails(number: int) -> bool:
        with closing(Client(server, PATIENCE_SECONDS)) as client:
            together.wait()
            try:
                path = f"/v1/sample?idx={number}"
                return any(client.get(path)["id"] != number for _ in range(CROWD_REQUESTS))
            except (OSError, HTTPException, Failure):
                return True

    with ThreadPoolExecutor(CROWD) as pool:
        return sum(pool.map(fails, range(CROWD)))


def throughput(bench: Bench) -> list[Row]:
    with _serve(bench) as ours, _serve(bench, reference=True) as theirs:
        sessions = bench.alternate(lambda: _session_rate(ours), lambda: _session_rate(theirs))
        samples = bench.alternate(lambda: _sample_rate(ours), lambda: _sample_rate(theirs))
        errors = [[float(_failed_clients(server))] for server in (ours, theirs)]
    tenfold, none = ratio_at_least(10), Target("value", "at most", 0)
    sample = f"`/v1/sample`, {CLIENTS} clients"
    return [
        Row("a served session", "records/s", tenfold, sessions[0], REFERENCE, sessions[1]),
        Row(sample, "requests/s", tenfold, samples[0], REFERENCE, samples[1]),
        Row(f"{CROWD} clients at once", "failed", none, errors[0], REFERENCE, errors[1]),
    ]


def abandoned_sessions(bench: Bench) -> list[Row]:
    """Memory is bounded if the second half of the sessions adds none."""
    with _serve(bench) as server, closing(Client(server)) as client:

        def abandon(seeds: range) -> list[float]:
            for seed in seeds:
                opened = client.get(f"/v1/session/open?seed={seed}", REFUSALS)
                # A session fills its shuffle buffer only when it is read.
                if opened and seed % 10 == 0:
                    client.get(f"/v1/session/next?session_id={opened['session_id']}")
            return [usage.heap(server.pid)]

        half = abandon(range(ABANDONED // 2))
        whole = abandon(range(ABANDONED // 2, ABANDONED))
    what = f"heap after {ABANDONED:,} abandoned sessions"
    return [Row(what, "MiB", NO_LARGER, whole, "after half of them", half)]


CASES: dict[str, Callable[[Bench], list[Row]]] = {
    "serve": throughput,
    "serve-abandoned": abandoned_sessions,
}
