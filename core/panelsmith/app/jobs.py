"""A computation on a thread of its own."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Generic, TypeVar

from panelsmith.progress import Cancelled, Progress

Result = TypeVar("Result")


class Job(Generic[Result]):
    """A computation that outlives the run of its page. `key` holds all that it depends on."""

    def __init__(self, key: object, compute: Callable[[Progress], Result]) -> None:
        self.key = key
        self.future: Future[Result] = Future()
        self.done, self.message = 0.0, ""
        self.cancelled = False
        # A daemon thread, not a pool: no tab queues behind another, and Ctrl-C ends the server.
        Thread(target=self._run, args=(compute,), daemon=True).start()

    @property
    def failed(self) -> bool:
        return self.future.done() and self.future.exception() is not None

    @property
    def succeeded(self) -> bool:
        return self.future.done() and not self.failed

    def cancel(self) -> None:
        """Stop at the next report of progress."""
        if not self.future.done():
            self.cancelled = True

    def _report(self, done: float, message: str) -> None:
        if self.cancelled:
            raise Cancelled
        self.done, self.message = done, message

    def _run(self, compute: Callable[[Progress], Result]) -> None:
        try:
            self.future.set_result(compute(self._report))
        except Exception as error:
            self.future.set_exception(error)
