"""Runs a job that takes many frame intervals without delaying the frames."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class BackgroundWorker[Result]:
    """One job at a time. In lockstep it runs in the caller's thread, so that a run repeats."""

    def __init__(self, lockstep: bool, niceness: int = 5) -> None:
        # On Linux, niceness applies to the calling thread alone.
        self._executor = (
            None if lockstep else ThreadPoolExecutor(1, initializer=os.nice, initargs=(niceness,))
        )
        self._future: Future[Result] | None = None

    @property
    def is_busy(self) -> bool:
        return self._future is not None

    def start(self, job: Callable[[], Result]) -> None:
        if self._executor is None:
            result = job()
            self._future = Future()
            self._future.set_result(result)
        else:
            self._future = self._executor.submit(job)

    def collect(self) -> Result | None:
        """The job's result, once; None while there is none."""
        if self._future is None or not self._future.done():
            return None
        future, self._future = self._future, None
        return future.result()
