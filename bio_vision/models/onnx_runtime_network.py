"""Runs an exported detector's ONNX file on CUDA, through the optional onnxruntime-gpu."""

import logging
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.models.devices import should_use_cuda

log = logging.getLogger(__name__)

PROVIDER = "CUDAExecutionProvider"
PROVIDER_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC"}
"""The default benchmarks every convolution again for each new input size."""


class OnnxRuntimeNetwork:
    """Unless `takes_raw_bgr`, the session's model takes RGB / 255."""

    def __init__(self, session: Any, takes_raw_bgr: bool) -> None:
        self._session, self._takes_raw_bgr = session, takes_raw_bgr
        [self._input] = session.get_inputs()

    def __call__(self, images: Image) -> list[Array]:
        scale = 1 if self._takes_raw_bgr else 1 / 255
        batch = cv2.dnn.blobFromImages(list(images), scale, swapRB=not self._takes_raw_bgr)
        if self._input.type == "tensor(float16)":
            batch = batch.astype(np.float16)
        outputs = self._session.run(None, {self._input.name: batch})
        return [output.astype(np.float32, copy=False) for output in outputs]


def open_cuda_session(path: Path, device: str) -> Any | None:
    """An `InferenceSession`, or None if the export is to run on OpenVINO.

    Raises:
        InputError: `device` is cuda, and there is no CUDA device.
    """
    if (device == "auto" and not find_spec("onnxruntime")) or not should_use_cuda(device):
        return None
    try:
        return _open_session(path)
    except Exception as error:  # ONNX Runtime's errors share no type.
        log.warning("the detector %s runs on the CPU and not on CUDA: %s", path, error)
        return None


def _open_session(path: Path) -> Any:
    if path.suffix.lower() != ".onnx":
        raise ValueError("it is not an ONNX file")
    advice = "install onnxruntime-gpu for the CUDA version of torch"
    if not find_spec("onnxruntime"):
        raise ModuleNotFoundError(advice)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read at the import.
    import onnxruntime  # It uses the CUDA libraries that torch has loaded.

    if PROVIDER not in onnxruntime.get_available_providers():
        raise RuntimeError(f"{advice}, in place of onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, [(PROVIDER, PROVIDER_OPTIONS)])
    if PROVIDER not in session.get_providers():  # It falls back to its CPU provider by itself.
        raise RuntimeError(f"{PROVIDER} did not start: {advice}")
    return session
