"""Runs a detector that was exported to ONNX or OpenVINO: a YOLO, YOLOX or RT-DETR."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import compute_centers, compute_sizes
from bio_vision.core.errors import InputError
from bio_vision.core.threads import limit_library_threads_temporarily
from bio_vision.models import model_cache
from bio_vision.models.calibration import CALIBRATIONS, HeadFamily
from bio_vision.models.detector_metadata import DetectorMetadata
from bio_vision.models.devices import find_openvino_device
from bio_vision.models.export_layouts import Layout, identify_output_format
from bio_vision.models.export_metadata import read_exported_model
from bio_vision.models.graph_cost import count_graph_gflop
from bio_vision.models.load_errors import describe_openvino_error
from bio_vision.models.onnx_runtime_network import OnnxRuntimeNetwork, open_cuda_session
from bio_vision.models.openvino_core import import_openvino
from bio_vision.models.openvino_network import OpenVinoNetwork, build_static_model
from bio_vision.models.sparse_branch import SparseBranch
from bio_vision.models.yolo_graph import (
    GridHead,
    UnsupportedGraphError,
    follows_input_size,
    make_size_dynamic,
)

log = logging.getLogger(__name__)

MIN_INPUT_SIDE = 96
PADDING_BGR = (114, 114, 114)


class ExportedDetectorNetwork:
    """A `Network` whose outputs are those that `Detector` expects.

    Args:
        user_labels: The class names to use if the export has none.
    """

    def __init__(self, path: Path, user_labels: tuple[str, ...], device: str) -> None:
        self.metadata: dict[str, Any]
        self._head: GridHead | None = None
        self._batch_size = 1
        try:
            self._load_network(path, user_labels, device)
        except (InputError, RuntimeError) as error:
            cause = describe_openvino_error(error)
            raise InputError(f"cannot load the detector {str(path)!r}: {cause}") from None

    def __call__(self, images: Image) -> list[Array]:
        input_size = images.shape[2], images.shape[1]
        outputs = self._infer(images)
        min_raw_score = CALIBRATIONS[self.metadata["head_family"]].min_raw_score
        if self._head:
            with limit_library_threads_temporarily():  # The box branches call BLAS.
                scores, boxes = self._head.decode_logits(outputs, min_raw_score)
        else:
            scores, boxes = self._format.decode_output(outputs[0][0], input_size)
            is_candidate = scores.max(1) > min_raw_score
            scores, boxes = scores[is_candidate], boxes[is_candidate]
        boxes = np.hstack([compute_centers(boxes), compute_sizes(boxes)]) / (input_size * 2)
        return [scores[None], boxes[None]]

    def count_gflop(self, input_shape: tuple[int, ...]) -> float:
        shape = self._batch_size, *input_shape[1:]
        return count_graph_gflop(build_static_model(self._model, shape))

    def _infer(self, images: Image) -> list[Array]:
        return self._run_batch(images.repeat(self._batch_size, 0))

    def _load_network(self, path: Path, user_labels: tuple[str, ...], device: str) -> None:
        session = open_cuda_session(path, device)
        # An accelerator computes all boxes in less time than the CPU takes for a few.
        is_sparse = session is None and find_openvino_device(device) == "CPU"
        directory = None if session else _find_cache_directory(path, user_labels, is_sparse)
        if directory and model_cache.is_model_intact(directory):
            stored = model_cache.read_metadata(directory)
            self.metadata = stored["detector"]
            branches = SparseBranch.from_arrays(model_cache.read_arrays(directory))
            self._head = GridHead(**stored["head"] | {"box_branches": branches})
            self._model: Any = directory / model_cache.GRAPH_NAME
        else:
            self._read_model(path, user_labels, session, is_sparse)
            if directory and self._head:
                # Reading and rewriting the graph take a fifth of the start time.
                stored = {"detector": self.metadata, "head": asdict(self._head)}
                arrays = [a for each in stored["head"].pop("box_branches") for a in each["weights"]]
                with suppress(OSError, RuntimeError):
                    model_cache.save_model(self._model, stored, directory, False, arrays)
                    self._model = directory / model_cache.GRAPH_NAME
        self._run_batch: Callable[[Image], list[Array]]
        if session is None:
            network = OpenVinoNetwork(self._model, self.metadata, find_openvino_device(device))
            self._run_batch = network.infer_without_copy
        else:
            self._run_batch = OnnxRuntimeNetwork(session, takes_raw_bgr=self._format.is_yolox)
        if not self._head:
            width, height = self._export_size
            noise = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), np.uint8)
            self._format.check_output(self._infer(noise)[0][0], self._export_size)

    def _read_model(
        self, path: Path, user_labels: tuple[str, ...], session: Any | None, is_sparse: bool
    ) -> None:
        model, export = read_exported_model(path)
        self._export_size = width, height = export.input_size
        if model.input().partial_shape.is_dynamic:
            model.reshape([1, 3, height, width])
        self._format = identify_output_format(model, export, user_labels)
        # ONNX Runtime runs the file as it is, so only a dynamic export takes other input sizes.
        if session is None:
            try:
                model, self._head = make_size_dynamic(model, len(self._format.labels), is_sparse)
            except UnsupportedGraphError as error:
                log.debug("%s keeps its own head: %s", path, error)
        can_resize = session is None or not isinstance(session.get_inputs()[0].shape[2], int)
        if can_resize and not self._head and follows_input_size(model, export.stride):
            model.reshape([1, 3, -1, -1])
        input_shape = model.input().partial_shape
        self._batch_size = input_shape[0].get_length()

        is_rt_detr = self._format.layout is Layout.RT_DETR_ROWS
        yolo_family: HeadFamily = "end_to_end_sigmoid" if export.is_end_to_end else "dense_sigmoid"
        head_family: HeadFamily = "other" if is_rt_detr else yolo_family
        metadata = DetectorMetadata(
            self._format.labels,
            head_family,
            fixed_input_size=export.input_size if input_shape.is_static else None,
            nominal_area=width * height,
            stride=max(self._head.strides) if self._head else export.stride,
            min_input_side=MIN_INPUT_SIDE,
            is_stretched=is_rt_detr,
            padding_bgr=None if is_rt_detr else PADDING_BGR,
            # bf16 has 8 significant bits, too few for coordinates that the graph computes.
            requires_float32=self._head is None,
        )
        self.metadata = asdict(metadata)
        self._model = _add_preprocessing(model, takes_raw_bgr=self._format.is_yolox)


def _find_cache_directory(path: Path, user_labels: tuple[str, ...], is_sparse: bool) -> Path | None:
    """Where the rewritten graph of an ONNX file is stored. A copy can keep its source's mtime."""
    if not (path.suffix.lower() == ".onnx" and path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return model_cache.get_model_directory(
        f"export {user_labels}, sparse: {is_sparse}", digest, path
    )


def _add_preprocessing(model: Any, takes_raw_bgr: bool) -> Any:
    """Makes `model` take BGR bytes, N x H x W x 3. Unless `takes_raw_bgr`, it takes RGB / 255."""
    ov = import_openvino()
    processor = ov.preprocess.PrePostProcessor(model)
    processor.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    processor.input().model().set_layout(ov.Layout("NCHW"))
    steps = processor.input().preprocess().convert_element_type(ov.Type.f32)
    if not takes_raw_bgr:
        steps.reverse_channels().scale(255.0)
    for index in range(len(model.outputs)):
        processor.output(index).tensor().set_element_type(ov.Type.f32)
    return processor.build()
