"""Turns a launch's arguments into the executables to start, for both launchers.

Only the standard library may be imported, as in the registry.
"""

import atexit
import json
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from bio_vision.core.errors import InputError
from bio_vision.core.installed import find_shared_file
from bio_vision.nodes.launch.registry import GRAPHS, WEB_NODES, get_executables
from bio_vision.nodes.names import (
    DEFAULT_NAMESPACE,
    LAUNCH_ARGUMENTS,
    LISTED_SETTINGS,
    add_namespace_prefix,
    split_names,
)

OPTIONS_VARIABLE = "BIO_VISION_LAUNCH_OPTIONS"
EXIT_BAD_INPUT = 2
MAX_EXIT_COUNT, EXIT_WINDOW_S = 5, 60.0
SHOWCASE_SETTINGS = {"gaze": "true", "task": "person"}
"""What a vap launch does if it is given nothing but SHOWCASE_ARGUMENTS. Any other argument might
connect the gaze to a real mount."""
SHOWCASE_ARGUMENTS = {
    *("namespace", "composed", "rviz", "memory"),
    *("web", "web_host", "web_port", "web_token"),
}


@dataclass(frozen=True)
class LaunchOptions:
    """The options that a launch passes to its processes.

    They are passed in the environment, since command lines are logged and settings may hold a
    password.
    """

    config: str = ""
    without: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    inherited_arguments: dict[str, str] = field(default_factory=dict)
    """The arguments of a launch file that includes ours. Not all of them are our settings."""
    cameras: list[str] = field(default_factory=list)
    """The cameras' namespaces, without a leading slash."""
    parent_namespace: str = ""
    """The namespace that an including launch file has pushed."""
    restart_count: int = 0
    state_directory: str = ""
    """Where the nodes save their runtime changes, for a respawn."""
    launch_key: str = ""
    """A secret that the launch's nodes share. With it the web node may read the stored crops."""
    has_web: bool = False
    """Whether a composed graph includes its web node."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "LaunchOptions":
        return cls(**json.loads(environment.get(OPTIONS_VARIABLE, "{}")))

    def to_environment(self) -> dict[str, str]:
        return {OPTIONS_VARIABLE: json.dumps(asdict(self))}


class LaunchPlan(NamedTuple):
    namespace: str
    """The namespace of the first camera."""
    executables: list[str]
    options: LaunchOptions
    rviz: list[str] | None
    """RViz's arguments, or None to run without it."""


def plan_launch(graph: str, arguments: Mapping[str, str], is_included: bool = False) -> LaunchPlan:
    """Validates the launch arguments and selects the executables of `graph`.

    Args:
        graph: A key of GRAPHS.
        arguments: Launch arguments and settings, as strings.
        is_included: Whether another launch file includes ours, and so adds its own arguments.

    Raises:
        InputError: A launch argument is invalid.
    """
    settings = dict(arguments)
    values = {name: settings.pop(name, default) for name, (default, _) in LAUNCH_ARGUMENTS.items()}
    given_names = {name for name, value in arguments.items() if value or name not in values}
    if graph == "vap" and not is_included and given_names <= SHOWCASE_ARGUMENTS:
        settings |= SHOWCASE_SETTINGS
    namespaces = split_names(values["namespace"]) or [""]
    for namespace in namespaces:
        if not re.fullmatch(r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*)?", namespace, re.ASCII):
            raise InputError(f"namespace {namespace!r}: use letters, digits and _, with / between")
    cameras = [namespace.lstrip("/") for namespace in namespaces]
    if len(cameras) > 1 and len(set(cameras) - {""}) < len(cameras):
        raise InputError(f"namespace {values['namespace']!r}: give each camera a name of its own")
    nodes = GRAPHS[graph].nodes
    only = split_names(values["only"]) or list(nodes)
    has_web = _parse_flag(values, "web") or bool(set(WEB_NODES) & set(split_names(values["only"])))
    without = split_names(values["without"]) + [
        name for name in nodes if (not has_web if name in WEB_NODES else name not in only)
    ]
    for name, is_valid in (
        ("only", set(only) <= set(nodes)),
        ("without", set(without) < set(nodes)),
    ):
        if not is_valid:
            raise InputError(f"{name} {values[name]!r}: expected some of {', '.join(nodes)}")
    executables = get_executables(graph, _parse_flag(values, "composed"))
    names = [
        name for name, executable in executables.items() if set(executable.nodes) - set(without)
    ]
    own_settings, inherited_arguments = ({}, settings) if is_included else (settings, {})
    options = LaunchOptions(
        values["config"],
        without,
        own_settings,
        inherited_arguments,
        list(filter(None, cameras)),
        launch_key=secrets.token_urlsafe(),
        has_web=has_web,
    )
    rviz = _build_rviz_arguments(graph, namespaces[0]) if _parse_flag(values, "rviz") else None
    return LaunchPlan(namespaces[0], names, options, rviz)


def create_state_directory() -> tempfile.TemporaryDirectory[str]:
    """Creates a private `state_directory`, in RAM if possible, so that a full disk is harmless."""
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    return tempfile.TemporaryDirectory(prefix="bio_vision-", dir=parent, ignore_cleanup_errors=True)


class RestartPolicy:
    """Decides whether a process that has exited is restarted. Both launchers use it."""

    def __init__(self, options: LaunchOptions) -> None:
        self._options = options
        self._exit_times_s: deque[float] = deque(maxlen=MAX_EXIT_COUNT)

    def on_exit(self, status: int) -> LaunchOptions | None:
        """Returns the options for a restart. None after success, bad input or repeated crashes."""
        self._exit_times_s.append(time.monotonic())
        recent_count = sum(
            self._exit_times_s[-1] - exit_s < EXIT_WINDOW_S for exit_s in self._exit_times_s
        )
        if status in (0, EXIT_BAD_INPUT) or recent_count == MAX_EXIT_COUNT:
            return None
        self._options = replace(self._options, restart_count=self._options.restart_count + 1)
        return self._options


def build_launch_description(graph: str) -> Any:
    """Returns the LaunchDescription of `graph`, for `ros2 launch`."""
    from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction, Shutdown
    from launch.launch_description import LaunchDescription
    from launch_ros.actions import Node

    # When included by another launch file, ignore unknown arguments and never shut it down.
    is_included = not any(Path(argument).name == f"{graph}.launch.py" for argument in sys.argv)

    def create_actions(context: Any) -> list[Any]:
        # launch_ros keeps its own state among the arguments.
        arguments = {
            name: value
            for name, value in context.launch_configurations.items()
            if isinstance(value, str) and name not in ("ros_namespace", "launch-prefix")
        }
        plan = plan_launch(graph, arguments, is_included)
        # By the time of a restart, an including file's namespace and remappings are out of scope.
        scope = dict(context.launch_configurations)
        common_options = {"namespace": plan.namespace, "output": "screen"}
        state_directory = create_state_directory()
        atexit.register(state_directory.cleanup)
        options = replace(
            plan.options,
            parent_namespace=context.launch_configurations.get("ros_namespace", ""),
            state_directory=state_directory.name,
        )

        def create_node_action(name: str, options: LaunchOptions, policy: RestartPolicy) -> Any:
            def on_exit(event: Any, context: Any) -> list[Any]:
                if not context.is_shutdown and (new_options := policy.on_exit(event.returncode)):
                    restore_scope = OpaqueFunction(
                        function=lambda c: c.launch_configurations.update(scope)
                    )
                    return [
                        GroupAction([restore_scope, create_node_action(name, new_options, policy)])
                    ]
                return [] if is_included or context.is_shutdown else [Shutdown()]

            return Node(
                package="bio_vision",
                executable=name,
                additional_env=options.to_environment(),
                on_exit=on_exit,
                **common_options,
            )

        actions = [
            create_node_action(name, options, RestartPolicy(options)) for name in plan.executables
        ]
        if plan.rviz is not None:
            rviz = Node(package="rviz2", executable="rviz2", arguments=plan.rviz, **common_options)
            actions.append(rviz)
        return actions

    class ListedSetting(DeclareLaunchArgument):
        """Appears in --show-args, but sets no default, which would override the config file."""

        def execute(self, context: Any) -> None:
            pass

    listed_settings = [
        ListedSetting(name, default_value=default, description=description)
        for name, (default, description) in LISTED_SETTINGS[graph].items()
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in LAUNCH_ARGUMENTS.items()
    ]
    return LaunchDescription(
        [*listed_settings, *declarations, OpaqueFunction(function=create_actions)]
    )


def _parse_flag(values: Mapping[str, str], name: str) -> bool:
    if values[name].lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name} is {values[name]!r}, but must be true or false")
    return values[name].lower() in ("true", "1")


def _build_rviz_arguments(graph: str, namespace: str) -> list[str]:
    if not shutil.which("rviz2"):
        raise InputError("rviz:=true needs rviz2, which comes with a ROS install")
    config_path = find_shared_file(f"rviz/{graph}.rviz")
    (fixed_frame,) = re.findall(rf"Fixed Frame: {DEFAULT_NAMESPACE}_(\S+)", config_path.read_text())
    frame = add_namespace_prefix(namespace, fixed_frame)
    arguments = ["-d", str(config_path), "-f", frame, "--ros-args"]
    for topic in re.findall(rf"Value: /{DEFAULT_NAMESPACE}/(\S+)", config_path.read_text()):
        arguments += ["-r", f"/{DEFAULT_NAMESPACE}/{topic}:={topic}"]
    return arguments
