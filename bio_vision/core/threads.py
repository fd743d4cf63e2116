"""Limits OpenCV and BLAS to one thread.

The stages' matrices and images are small. After each call an idle pool thread would spin for longer
than the call took, and would compete with the detector for a core.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import cv2
from threadpoolctl import LibController, ThreadpoolController, threadpool_limits

_lock = threading.Lock()
_scope_count = 0
_saved_thread_counts: list[int] = []


def limit_library_threads() -> None:
    """Limit the whole process. For entry points: library code must not call it."""
    cv2.setNumThreads(1)
    threadpool_limits(1, "blas")


@contextmanager
def limit_library_threads_temporarily() -> Iterator[None]:
    """Limit the process while any thread is in this context, then restore its thread counts."""
    global _scope_count, _saved_thread_counts
    with _lock:
        if not _scope_count:
            _saved_thread_counts = _get_thread_counts()
            _set_thread_counts([1] * len(_saved_thread_counts))
        _scope_count += 1
    try:
        yield
    finally:
        with _lock:
            _scope_count -= 1
            if not _scope_count:
                _set_thread_counts(_saved_thread_counts)


@cache
def _find_blas_libraries() -> list[LibController]:
    """Cached, since the search of the loaded libraries takes milliseconds."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _get_thread_counts() -> list[int]:
    return [cv2.getNumThreads(), *(library.num_threads for library in _find_blas_libraries())]


def _set_thread_counts(thread_counts: list[int]) -> None:
    opencv_count, *blas_counts = thread_counts
    cv2.setNumThreads(opencv_count)
    for library, count in zip(_find_blas_libraries(), blas_counts, strict=True):
        library.set_num_threads(count)
