"""Runs a network on OpenVINO."""

import mmap
from pathlib import Path
from typing import Any

from bio_vision.core.arrays import Array, Image
from bio_vision.core.heap import trim_heap
from bio_vision.models.compile_cache import compile_with_cache
from bio_vision.models.graph_cost import count_graph_gflop
from bio_vision.models.model_cache import get_cache_directory
from bio_vision.models.openvino_core import get_core

# One thread costs the least CPU time. Pinned, it would compete with the other networks and nodes.
CPU_OPTIONS = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}


class OpenVinoNetwork:
    """Compiles `model`, an `openvino.Model` or the path of a converted one.

    Args:
        device_name: OpenVINO's name of the device. An NPU has no dynamic shapes, so for it the
            model is compiled at the first call, and again whenever the input's shape changes.
    """

    def __init__(self, model: Any, metadata: dict[str, Any], device_name: str = "CPU") -> None:
        self.metadata, self._model, self._device_name = metadata, model, device_name
        self._is_static = device_name.startswith("NPU")
        self._last_shape: tuple[int, ...] | None = None
        self._mapping: mmap.mmap | None = None
        if not self._is_static:
            self._compile_model(model)

    def __call__(self, images: Image) -> list[Array]:
        return [output.copy() for output in self.infer_without_copy(images)]

    def infer_without_copy(self, images: Image) -> list[Array]:
        """Views of the output buffers, which the next call overwrites."""
        if self._is_static and images.shape != self._last_shape:
            self._compile_model(build_static_model(self._model, images.shape))
        outputs = list(self._request.infer([images], share_outputs=True).to_tuple())
        # Only once: trimming the heap at each new input shape would delay a live camera's frames.
        if self._last_shape is None:
            self._release_memory()
        self._last_shape = images.shape
        return outputs

    def count_gflop(self, input_shape: tuple[int, ...]) -> float:
        model = build_static_model(self._model, input_shape)
        return count_graph_gflop(model, self.metadata.get("proposal_count", 1))

    def _compile_model(self, model: Any) -> None:
        is_cpu = self._device_name == "CPU"
        options: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY"}
        options |= CPU_OPTIONS if is_cpu else {"CACHE_DIR": str(get_cache_directory() / "compiled")}
        if self.metadata.get("requires_float32") and not self._is_static:  # An NPU has only f16.
            options["INFERENCE_PRECISION_HINT"] = "f32"
        if is_cpu and isinstance(model, Path):
            compiled_model, self._mapping = compile_with_cache(model, options)
        else:
            compiled_model = get_core().compile_model(model, self._device_name, options)
        self._request = compiled_model.create_infer_request()
        self._release_memory()

    def _release_memory(self) -> None:
        """Compiling and the first call repack the weights, whose mapped pages can then go."""
        if self._mapping is not None:
            self._mapping.madvise(mmap.MADV_DONTNEED)
        trim_heap()


def build_static_model(model: Any, input_shape: tuple[int, ...]) -> Any:
    """A copy of `model`, an `openvino.Model` or the path of one, for that input alone."""
    static_model = get_core().read_model(model) if isinstance(model, Path) else model.clone()
    static_model.reshape(list(input_shape))
    return static_model
