"""Loads a pretrained network: on OpenVINO, converted once into a cache, or on torch with CUDA."""

import json
import logging
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from bio_vision.core.errors import InputError
from bio_vision.core.setting_field import SettingGroup, setting
from bio_vision.models import model_cache
from bio_vision.models.devices import Device, find_openvino_device, should_use_cuda
from bio_vision.models.load_errors import describe_error
from bio_vision.models.network import ExportSpec, Network
from bio_vision.models.openvino_network import OpenVinoNetwork
from bio_vision.models.sharing import get_shared_network

log = logging.getLogger(__name__)


class RuntimeSettings(SettingGroup):
    device: Device = setting(
        "auto",
        "Where networks run. auto takes CUDA where there is one, else OpenVINO on the CPU. "
        "intel-gpu and npu run the detector, and leave the small networks on the CPU.",
    )


def load_network(
    role: str,
    name: str,
    build_spec: partial[ExportSpec],
    device: str,
    source_path: str = "",
    allows_intel_accelerator: bool = False,
) -> Network:
    """Loads the model `name`, a hub id or a local path.

    Args:
        role: What the network is for, in messages and in the cache key.
        build_spec: A module-level function with JSON arguments. On the CPU it runs only the first
            time, in another process, so that this one imports neither torch nor the hub.
        source_path: The local path, where `name` is more than a path.
        allows_intel_accelerator: Otherwise the devices intel-gpu and npu mean the CPU.

    Raises:
        InputError: The model cannot be downloaded, converted, stored or loaded.
    """
    directory = model_cache.get_model_directory(role, name, Path(source_path or name))

    def load() -> Network:
        is_cuda = should_use_cuda(device)
        device_name = find_openvino_device(device) if allows_intel_accelerator else "CPU"
        try:
            if is_cuda:
                return _load_on_cuda(build_spec)
            if not model_cache.is_model_intact(directory):
                if directory.exists():
                    log.warning("%s is damaged; converting the %s again", directory, role)
                else:
                    log.info("preparing the %s %s", role, name)
                model_cache.check_writable(directory.parent)
                _convert_in_subprocess(build_spec, directory)
            metadata = model_cache.read_metadata(directory)
            return OpenVinoNetwork(directory / model_cache.GRAPH_NAME, metadata, device_name)
        except InputError as error:
            raise InputError(f"cannot load the {role} {name!r}: {error}") from None
        except Exception as error:  # The hub, timm, transformers and OpenVINO share no error type.
            raise InputError(f"cannot load the {role} {name!r}: {describe_error(error)}") from error

    return get_shared_network((directory, device), load)


def expand_home(name: str) -> str:
    """Expands a leading `~`. Path would also normalize the name, which is part of the cache key."""
    return os.path.expanduser(name)  # noqa: PTH111


def _load_on_cuda(build_spec: partial[ExportSpec]) -> Network:
    from bio_vision.models.cuda import CudaNetwork
    from bio_vision.models.hub import build_offline_first

    return CudaNetwork(build_offline_first(build_spec))


def run_in_subprocess(function: partial[Any], directory: Path | None = None) -> str:
    """Calls a module-level function with JSON arguments in a process of its own.

    Args:
        directory: If given, `function` returns an `ExportSpec`, which is converted into it.

    Returns:
        The cause to report if the expected output is missing.
    """
    job = {
        "module": function.func.__module__,
        "function": function.func.__name__,
        "args": function.args,
        "directory": directory and str(directory),
    }
    # Not multiprocessing, which would run a user's script again if it has no `__main__` guard.
    process = subprocess.run(
        [sys.executable, "-P", "-m", "bio_vision.models.convert"],
        input=json.dumps(job),
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    lines = process.stdout.strip().splitlines()
    return lines[-1] if lines else f"its conversion ended with status {process.returncode}"


def _convert_in_subprocess(build_spec: partial[ExportSpec], directory: Path) -> None:
    cause = run_in_subprocess(build_spec, directory)
    if not model_cache.is_model_intact(directory):
        raise InputError(cause)
