"""Runs some of a graph's nodes in this process. Every node executable starts here."""

import gc
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from bio_vision.core.errors import InputError
from bio_vision.nodes.launch.plan import LaunchOptions
from bio_vision.nodes.launch.registry import EXECUTABLES, GRAPHS, WEB_NODES
from bio_vision.nodes.launch.shutdown import EXIT_TERMINATED, StopSignalHandler, run_and_exit
from bio_vision.nodes.runtime import shared_memory
from bio_vision.nodes.runtime.dds import init_ros

if TYPE_CHECKING:
    from bio_vision.nodes.runtime.base_node import GraphNode
    from bio_vision.nodes.runtime.simulated_clock import SimulatedClock

GIL_SWITCH_INTERVAL_S = 2e-4


def main(name: str | None = None) -> NoReturn:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("bio_vision").setLevel(logging.INFO)
    name = name or Path(sys.argv[0]).name
    options = LaunchOptions.from_environment(os.environ)
    run_and_exit(name, partial(run_executable, name, options, sys.argv, EXIT_TERMINATED))


def run_executable(
    executable: str,
    options: LaunchOptions,
    ros_arguments: Sequence[str],
    terminated_status: int = 0,
) -> int:
    """Spins the nodes of `executable` until a stop signal, or until they have finished.

    Returns the exit status: `terminated_status` after SIGTERM or SIGHUP, otherwise 0.
    """
    graph, names = EXECUTABLES[executable]
    stop_handler = StopSignalHandler()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Or each BLAS copy busy-waits.
    # A frame releases the GIL hundreds of times, and each time may wait this long for a worker.
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_S)
    gc.disable()  # Startup objects are never freed, so collecting would only cost time.
    try:
        with ExitStack() as stack:
            cameras = {
                name: load_graph_settings(graph, options, camera=name)
                for name in options.cameras or [""]
            }
            if options.restart_count and any(settings.lockstep for settings in cameras.values()):
                raise InputError("a lockstep run cannot continue after a node has exited")
            sources = [getattr(settings, "source", "") for settings in cameras.values()]
            has_topic_source = any(source.startswith("topic:") for source in sources)
            shared_memory.free_abandoned_segments()
            stack.enter_context(init_ros(ros_arguments, has_external_images=has_topic_source))
            stack.callback(shared_memory.mark_own_segments)  # Also after a failed startup.
            from bio_vision.core.threads import limit_library_threads
            from bio_vision.nodes.runtime.executor import spin_nodes
            from bio_vision.nodes.runtime.simulated_clock import SimulatedClock

            limit_library_threads()
            clock = stack.enter_context(closing(SimulatedClock()))
            omitted_names = {*options.without, *(() if options.has_web else WEB_NODES)}
            enabled_names = [name for name in names if name not in omitted_names] or names
            nodes: list[GraphNode] = []
            stack.callback(_close_nodes, nodes)
            graphs: list[list[GraphNode]] = []
            for camera in cameras:
                graphs.append([])
                for node in _create_nodes(graph, enabled_names, options, camera, clock):
                    graphs[-1].append(node)
                    nodes.append(node)
            shared_memory.mark_own_segments()
            gc.freeze()
            gc.enable()
            stack.callback(stop_handler.ignore_signals)
            stop_handler.can_interrupt = lambda: any(node.is_loading for node in nodes)
            spin_nodes(
                nodes,
                lambda: bool(stop_handler.signal_number) or all(map(_is_graph_finished, graphs)),
            )
    except KeyboardInterrupt:
        pass
    return terminated_status if stop_handler.signal_number in (signal.SIGTERM, signal.SIGHUP) else 0


def load_graph_settings(
    graph: str, options: LaunchOptions, parameters: dict[str, Any] | None = None, camera: str = ""
) -> Any:
    """Loads settings. Precedence: ROS parameters, launch arguments, the config file, defaults."""
    from bio_vision.nodes.settings import load_setting_group

    group_type = pkgutil.resolve_name(GRAPHS[graph].settings)
    known_arguments = {
        name: value
        for name, value in options.inherited_arguments.items()
        if name.removeprefix(f"{camera}.") in group_type.model_fields
    }
    path = Path(options.config) if options.config else None
    overrides = known_arguments | options.settings | (parameters or {})
    return load_setting_group(group_type, path, overrides, camera, options.cameras)


def _create_nodes(
    graph: str, names: Sequence[str], options: LaunchOptions, camera: str, clock: "SimulatedClock"
) -> Iterator["GraphNode"]:
    """Creates the nodes of one camera."""
    from bio_vision.nodes.runtime.base_node import NodeOptions

    namespace = (
        f"{options.parent_namespace.rstrip('/')}/{camera}" if len(options.cameras) > 1 else ""
    )
    settings = partial(load_graph_settings, graph, options, camera=camera)
    node_options = NodeOptions(
        settings,
        namespace,
        options.restart_count,
        clock,
        options.state_directory,
        options.launch_key,
        options.cameras.index(camera) if camera else 0,
        frozenset(GRAPHS[graph].nodes if options.launch_key else ()) - set(options.without),
    )
    for name in names:
        node = pkgutil.resolve_name(GRAPHS[graph].nodes[name])(node_options)
        node.restore_lifecycle_state()
        yield node


def _close_nodes(nodes: Sequence["GraphNode"]) -> None:
    """Closes every node, which saves its state, before the slow destruction of DDS entities."""
    with ExitStack() as stack:
        for node in nodes:
            stack.callback(node.destroy_node)
        for node in nodes:
            stack.callback(node.close)


def _is_graph_finished(nodes: Sequence["GraphNode"]) -> bool:
    return any(node.is_finished for node in nodes)


if __name__ == "__main__":
    main(sys.argv.pop(1))
