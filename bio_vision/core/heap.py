"""Controls when glibc returns free heap pages to the system."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MAX_HEAP_ALLOCATION_BYTES = 32 << 20
MAX_RETAINED_BYTES = 256 << 20
TRIMMING_FREE_BYTES = 1 << 20
"""glibc shrinks a thread's arena only when a block of at least 64 KB is freed."""

_libc = ctypes.CDLL(None)
_is_retaining = False


def retain_freed_memory() -> None:
    """For entry points: by default glibc maps each image anew, which costs more than copying it."""
    global _is_retaining
    _is_retaining = True
    _libc.mallopt(M_MMAP_THRESHOLD, MAX_HEAP_ALLOCATION_BYTES)
    _libc.mallopt(M_TRIM_THRESHOLD, MAX_RETAINED_BYTES)


def trim_heap() -> None:
    """Call it after a large job, in its thread: glibc would keep the pages that the job freed."""
    if _is_retaining:
        # malloc_trim skips the free end of every arena but the main thread's.
        _libc.mallopt(M_TRIM_THRESHOLD, 0)
        bytearray(TRIMMING_FREE_BYTES)
        _libc.mallopt(M_TRIM_THRESHOLD, MAX_RETAINED_BYTES)
    _libc.malloc_trim(0)
