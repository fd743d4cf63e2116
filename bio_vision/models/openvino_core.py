"""Imports and starts OpenVINO."""

import sys
from functools import cache
from types import ModuleType
from typing import Any

from bio_vision.core.arrays import Array


@cache
def get_core() -> Any:
    """One for the process: each Core installs a signal stack, which dangles once it is freed."""
    return import_openvino().Core()


def import_openvino() -> ModuleType:
    # Without the telemetry package, OpenVINO and NNCF use stubs that send nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def run_float32(model: Any, inputs: list[Array]) -> tuple[Array, ...]:
    """Compiles an `openvino.Model` for the CPU in full precision, and runs it once."""
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    return get_core().compile_model(model, "CPU", options)(inputs).to_tuple()
