import subprocess
import sys

SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import psutil
from bio_vision.core.heap import retain_freed_memory, trim_heap

def run_job():
    blocks = [b"x" * 10_000_000 for _ in range(4)]
    del blocks
    retained_bytes = psutil.Process().memory_info().rss
    trim_heap()
    return retained_bytes - psutil.Process().memory_info().rss

retain_freed_memory()
print(ThreadPoolExecutor().submit(run_job).result())
"""


def test_trim_returns_what_a_worker_thread_freed():
    assert int(subprocess.check_output([sys.executable, "-c", SCRIPT], timeout=60)) > 30e6
