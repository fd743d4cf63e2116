"""bio-vision calibrate: measures a mount, and prints its calibration as settings."""

import argparse
import logging
from contextlib import ExitStack, closing
from typing import Any

from bio_vision.cli.arguments import path_argument
from bio_vision.core.errors import InputError
from bio_vision.nodes.names import DEFAULT_NAMESPACE

log = logging.getLogger(__name__)


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "calibrate",
        help="measure a mount's directions, field of view and delay",
        description="This MOVES the mount, by a fifth of the view on each axis, and back. "
        "It prints settings, as YAML.",
    )
    parser.set_defaults(run=run)
    add_argument = parser.add_argument
    add_argument("source", metavar="SOURCE", help="the camera on the mount, as for `launch`")
    add_argument("--mount", help="joints, onvif://user:password@host, visca://host or /dev/videoN")
    add_argument(
        "--config", type=path_argument, metavar="YAML", help="the settings that the launch uses"
    )
    add_argument(
        "--namespace", default=DEFAULT_NAMESPACE, metavar="NAME", help="the graph's namespace"
    )


def run(arguments: argparse.Namespace) -> None:
    from bio_vision.cameras.mount import Mount, SimulatedMount
    from bio_vision.core.threads import limit_library_threads
    from bio_vision.gaze.calibration import calibrate_mount
    from bio_vision.mounts.factory import open_configured_source, open_hardware
    from bio_vision.nodes.settings import VapSettings, load_setting_group

    limit_library_threads()
    overrides = {"source": arguments.source} | (
        {"mount": arguments.mount} if arguments.mount else {}
    )
    settings = load_setting_group(VapSettings, arguments.config, overrides)
    if settings.mount == "virtual":
        raise InputError("the virtual mount needs no calibration")
    mount: Mount | None
    with ExitStack() as stack:
        if settings.mount == "joints" or settings.source.startswith("topic:"):
            from bio_vision.nodes.runtime.dds import init_ros

            namespace_arguments = ["--ros-args", "-r", f"__ns:=/{arguments.namespace.lstrip('/')}"]
            stack.enter_context(init_ros(namespace_arguments, has_external_images=True))
            from bio_vision.nodes.camera.calibration_node import CalibrationNode

            node = CalibrationNode(settings)
            frames, mount = node.iter_frames(), node.mount
        else:
            source = stack.enter_context(open_configured_source(settings.source, settings))
            if not source.live and not isinstance(source, SimulatedMount):
                raise InputError(f"{source.name} is a recording, not the camera on the mount")
            frames, mount = iter(source), source if isinstance(source, SimulatedMount) else None
        if hardware := open_hardware(settings):
            mount = stack.enter_context(closing(hardware))
        if mount is None:
            raise InputError("name the mount that turns this camera, with --mount")
        log.info("moving the mount, for about 15 s")
        measured = calibrate_mount(frames, mount, settings)
    for name, value in measured.items():
        print(f"{name}: {value}")
