"""The values of the `device` setting, and whether their hardware is present."""

import ctypes.util
from typing import Literal

from bio_vision.core.errors import InputError
from bio_vision.models.openvino_core import get_core

Device = Literal["auto", "cpu", "cuda", "intel-gpu", "npu"]

OPENVINO_DEVICES = {"intel-gpu": "GPU", "npu": "NPU"}
DRIVER_HINTS = {
    "intel-gpu": "install intel-opencl-icd, and give this user access to /dev/dri",
    "npu": "install Intel's NPU driver, and give this user access to /dev/accel",
}


def should_use_cuda(device: str) -> bool:
    """Raises InputError if `device` is cuda and there is none."""
    # The driver is looked for first, because importing torch takes seconds.
    if not (device == "cuda" or (device == "auto" and ctypes.util.find_library("cuda"))):
        return False
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but torch finds no CUDA device")
    return torch.cuda.is_available()


def find_openvino_device(device: str) -> str:
    """OpenVINO's name for `device`, such as "GPU.1". Raises InputError if it is absent."""
    if device not in OPENVINO_DEVICES:
        return "CPU"
    names = get_core().available_devices
    for name in names:
        if name.partition(".")[0] == OPENVINO_DEVICES[device]:
            return name
    raise InputError(
        f"device is {device}, but OpenVINO finds only {', '.join(names)}: {DRIVER_HINTS[device]}"
    )
