"""Starts and supervises the processes of a LaunchPlan, without the `launch` package."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

from bio_vision.nodes.launch import entry_point
from bio_vision.nodes.launch.plan import (
    LaunchOptions,
    LaunchPlan,
    RestartPolicy,
    create_state_directory,
)
from bio_vision.nodes.launch.registry import EXECUTABLES
from bio_vision.nodes.launch.shutdown import EXIT_TERMINATED, StopSignalHandler

log = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_S = 15.0
PR_SET_PDEATHSIG = 1


def run_launch(plan: LaunchPlan) -> int:
    """Runs until a stop signal or a process's final exit. Returns the exit status."""
    namespace_arguments = ["--ros-args", "-r", f"__ns:=/{plan.namespace.lstrip('/')}"]
    if len(plan.executables) == 1 and plan.rviz is None:
        return entry_point.run_executable(plan.executables[0], plan.options, namespace_arguments)
    with create_state_directory() as state_directory:
        options = replace(plan.options, state_directory=state_directory)
        return _run_processes(plan._replace(options=options), namespace_arguments)


def _run_processes(plan: LaunchPlan, namespace_arguments: list[str]) -> int:
    # Copied before cv2 is imported: it points Qt at its own plugins, on which RViz aborts.
    environment = dict(os.environ)
    # Validate once here, or every process would print the same error.
    for camera in plan.options.cameras or [""]:
        entry_point.load_graph_settings(
            EXECUTABLES[plan.executables[0]].graph, plan.options, camera=camera
        )

    def start_node(name: str, options: LaunchOptions) -> None:
        command = [sys.executable, "-m", entry_point.__name__, name, *namespace_arguments]
        node_processes[name] = _start_process(command, environment | options.to_environment())

    def supervise_nodes() -> int:
        policies = {name: RestartPolicy(plan.options) for name in node_processes}
        while True:
            time.sleep(0.1)
            for name in node_processes:
                if (status := node_processes[name].poll()) is None:
                    continue
                if (options := policies[name].on_exit(status)) is None:
                    return abs(status)
                log.warning("%s exited with status %d: restarting it", name, status)
                start_node(name, options)

    status = 0
    node_processes: dict[str, subprocess.Popen[bytes]] = {}
    viewer_processes: list[subprocess.Popen[bytes]] = []
    stop_handler = StopSignalHandler()
    with suppress(KeyboardInterrupt):
        for name in plan.executables:
            start_node(name, plan.options)
        if plan.rviz is not None:
            viewer_processes.append(
                _start_process(["rviz2", *plan.rviz, *namespace_arguments], environment)
            )
        status = supervise_nodes()
    stop_handler.ignore_signals()
    _stop_processes([*node_processes.values(), *viewer_processes])
    statuses = {process.returncode for process in node_processes.values()} - {EXIT_TERMINATED}
    return max([status, *statuses])


def _start_process(command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        command,
        env=environment,
        # The nodes must exit even if the supervisor gets SIGKILL.
        preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
        # Ctrl-C would give a traceback in a Python that is still starting. SIGTERM does not.
        start_new_session=True,
    )


def _stop_processes(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
    for process in processes:
        try:
            process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
