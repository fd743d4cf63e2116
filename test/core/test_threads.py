import subprocess
import sys

import cv2

from bio_vision.core.threads import limit_library_threads_temporarily

HOST_PROGRAM = """
import cv2, numpy, threadpoolctl

blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
blas.limit(limits=2)
cv2.setNumThreads(3)

def print_thread_counts():
    print(cv2.getNumThreads(), max(library.num_threads for library in blas.lib_controllers))

import bio_vision.pipeline
print_thread_counts()
bio_vision.core.threads.limit_library_threads()
print_thread_counts()
"""


def test_thread_counts_change_on_request_and_not_on_import():
    output = subprocess.check_output([sys.executable, "-c", HOST_PROGRAM], text=True)
    assert output.splitlines() == ["3 2", "1 1"]


def test_overlapping_limits_restore_the_count_when_the_last_ends():
    first, second = limit_library_threads_temporarily(), limit_library_threads_temporarily()
    cv2.setNumThreads(3)
    try:
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert cv2.getNumThreads() == 1
        assert cv2.getNumThreads() == 3
    finally:
        cv2.setNumThreads(1)
