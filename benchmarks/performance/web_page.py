"""The CPU time that an open web page adds to each VGA frame of a live graph.

python -m benchmarks.performance.web_page [name:=value ...]

Periods with and without a page alternate. The page is a WebSocket client that takes every frame;
the browser's own time is not counted, as it is spent on another machine. Nothing else subscribes
to the tracks, so building their messages counts against the page.
"""

import asyncio
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import aiohttp
import numpy as np

PAIR_COUNT = 10
WARMUP_S, SETTLE_S, PERIOD_S = 8.0, 0.7, 2.4
"""The simulator repeats after 24 s, which a pair's duration does not divide."""
CAMERA_RATE_HZ = 30


def read_cpu_time_s(pid: int) -> float:
    """Omits the detector's and the learner's niced threads, whose bursts would mask the page."""
    total_ns = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            if os.getpriority(os.PRIO_PROCESS, int(thread.name)) == os.nice(0):
                total_ns += int((thread / "schedstat").read_text().split()[0])
    return total_ns / 1e9


async def measure_load(pid: int, frames: list[bytes]) -> tuple[float, float]:
    """Returns the graph's CPU ms per camera frame, and the rate of additions to `frames`."""
    await asyncio.sleep(SETTLE_S)
    frames.clear()
    start_s, start_cpu_s = time.monotonic(), read_cpu_time_s(pid)
    await asyncio.sleep(PERIOD_S)
    elapsed_s = time.monotonic() - start_s
    core_count = (read_cpu_time_s(pid) - start_cpu_s) / elapsed_s
    return 1000 * core_count / CAMERA_RATE_HZ, len(frames) / elapsed_s


async def receive_frames(url: str, frames: list[bytes]) -> None:
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{url}socket") as page:
        await page.send_json({"is_video_enabled": True})
        async for message in page:
            if message.type == aiohttp.WSMsgType.BINARY:
                frames.append(message.data)
                await page.send_json({"is_frame_drawn": True})


async def measure_pairs(url: str, pid: int) -> None:
    await asyncio.sleep(WARMUP_S)
    rows, frames = [], []
    for _ in range(PAIR_COUNT):
        closed_ms, _ = await measure_load(pid, frames)
        page = asyncio.create_task(receive_frames(url, frames))
        rows.append((closed_ms, *await measure_load(pid, frames)))
        page.cancel()
    closed_ms, open_ms, page_hz = np.transpose(rows)
    added_ms = open_ms - closed_ms
    error_ms = added_ms.std(ddof=1) / np.sqrt(PAIR_COUNT)
    print(f"CPU ms per frame: {closed_ms.mean():.1f} with no page, {open_ms.mean():.1f} with one")
    print(f"an open page adds {added_ms.mean():.1f} ms (standard error {error_ms:.1f})")
    print(f"it received {page_hz.mean():.1f} of {CAMERA_RATE_HZ} frames per second")
    if page_hz.mean() < 0.9 * CAMERA_RATE_HZ:
        sys.exit("the figure is invalid, since the graph dropped frames: use an idle machine")


def main() -> None:
    command = [sys.executable, "-m", "bio_vision", "launch", "vap", "web:=true", "web_port:=0"]
    command += [f"namespace:=bench_{os.getpid()}", "memory:=none", "scene_model:=", *sys.argv[1:]]
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as graph:
        try:
            log = ""
            while "ready:" not in log:
                log += graph.stderr.readline() or sys.exit(f"the graph has ended:\n{log}")
            asyncio.run(measure_pairs(re.search(r" is at (\S+)", log)[1], graph.pid))
        finally:
            graph.terminate()


if __name__ == "__main__":
    main()
