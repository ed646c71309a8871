"""A computation on its own thread, which outlives the run of the page that started it."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Generic, TypeVar

from panelsmith.progress import Cancelled, Progress

Result = TypeVar("Result")


class Job(Generic[Result]):
    """`key` holds everything that the result depends on."""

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
