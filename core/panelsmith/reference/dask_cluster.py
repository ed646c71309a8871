"""Run the passes over a matrix on the workers of a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from panelsmith.errors import PanelsmithError
from panelsmith.io.container import OpenContainer
from panelsmith.io.matrix import Matrix, spans
from panelsmith.io.streamed import StreamedMatrix
from panelsmith.progress import Cancelled, Progress, silent

CONNECT_SECONDS = 10.0
POLL_SECONDS = 0.2
# Each task sends back a whole summary, so there are few of them.
TASKS_PER_WORKER = 4

Pass = Callable[[Any, Sequence[slice], Progress], Any]
Runner = Callable[[Pass, Any, Sequence[slice], Progress], Iterator[Any]]
"""Runs a pass over chunks, and gives the results for successive groups of them."""


class BadValue(Exception):
    """A value that no transform can take. The arguments are its row, its column and the value."""


@contextmanager
def on_cluster(address: str, matrix: Matrix) -> Iterator[Runner]:
    """A runner on the cluster whose scheduler is at `address`, for as long as the block lasts."""
    try:
        from distributed import Client
    except ImportError as error:
        raise PanelsmithError(
            "Reading on a cluster needs Dask, which is not installed. "
            "Install Panelsmith with its 'cluster' extra, or leave the cluster out."
        ) from error
    if not isinstance(address, str) or not address.strip():  # Dask would start one of its own.
        raise PanelsmithError(
            f"cluster must be a scheduler's address, such as tcp://host:8786; got {address!r}."
        )
    if isinstance(matrix, StreamedMatrix) and isinstance(matrix.container, OpenContainer):
        raise PanelsmithError("A cluster cannot read a backed AnnData. Give the file's path.")
    try:
        client = Client(address.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PanelsmithError(
            f"No Dask scheduler answers at {address}. Check the address, which looks like "
            "tcp://host:8786, and that the scheduler is running."
        ) from error
    try:
        yield partial(_run, client, address)
    finally:
        client.close()


def _run(
    client: Any, address: str, work: Pass, job: Any, chunks: Sequence[slice], progress: Progress
) -> Iterator[Any]:
    try:
        tasks = min(len(chunks), TASKS_PER_WORKER * _workers(client, address))
        [shared] = client.scatter([job], broadcast=True, hash=False)
        futures = [
            client.submit(_task, work, shared, chunks[group], pure=False)
            for group in spans(np.ones(len(chunks)), len(chunks) / tasks)
        ]
        for done in range(len(futures)):
            future = futures.pop(0)
            while not _finishes(future):
                progress(done / tasks, "Reading cells on the cluster")
                _workers(client, address)
            progress(done / tasks, "Reading cells on the cluster")
            yield future.result()
    except (PanelsmithError, BadValue, Cancelled):
        raise
    except Exception as error:
        raise PanelsmithError(
            f"The cluster at {address} failed ({type(error).__name__}: {str(error)[:120]}). Its "
            "workers need the same version of Panelsmith, and about 2 GB of memory for each thread."
        ) from error


def _workers(client: Any, address: str) -> int:
    """How many workers there are. Without any, a task would wait for ever."""
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError as error:
        raise PanelsmithError(f"The cluster at {address} has no workers. Start some.") from error
    return len(client.nthreads())


def _finishes(future: Any) -> bool:
    try:
        future.exception(timeout=POLL_SECONDS)
    except TimeoutError:
        return False
    return True


def _task(work: Pass, job: Any, chunks: Sequence[slice]) -> Any:
    try:
        return work(job, chunks, silent)
    except PanelsmithError as error:
        raise PanelsmithError(
            f"On a worker of the cluster: {error} Every worker must see the very same file, at the "
            "same path."
        ) from None
