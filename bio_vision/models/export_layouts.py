"""Identifies and decodes the output layouts of exported detectors."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import build_boxes
from bio_vision.core.errors import InputError
from bio_vision.core.labels import get_coco_labels
from bio_vision.models.export_metadata import ExportMetadata

BOX_TASKS = ("detect", "segment", "pose")
YOLOX_STRIDES = (8, 16, 32)
MAX_NORMALIZED_COORDINATE = 2
"""An output whose box values are all smaller is not in pixels."""


class Layout(Enum):
    ANCHOR_COLUMNS = "YOLOv8 or YOLO11"
    """A column of center, size and class scores for each anchor."""
    END_TO_END_ROWS = "an end-to-end YOLO"
    """A row of corners, score and class index for each detection."""
    OBJECTNESS_ROWS = "YOLOv5"
    """A row of center, size, objectness and class scores for each anchor."""
    YOLOX_ROWS = "YOLOX with decode_in_inference"
    """As `OBJECTNESS_ROWS`."""
    YOLOX_OFFSET_ROWS = "YOLOX"
    """As `OBJECTNESS_ROWS`, with centers relative to grid cells and logarithms of sizes."""
    RT_DETR_ROWS = "RT-DETR"
    """A row of normalized center and size, then class scores or a score and a class index."""


@dataclass(frozen=True)
class OutputFormat:
    layout: Layout
    labels: tuple[str, ...]

    @property
    def is_yolox(self) -> bool:
        return self.layout in (Layout.YOLOX_ROWS, Layout.YOLOX_OFFSET_ROWS)

    def decode_output(self, output: Array, input_size: tuple[int, int]) -> tuple[Array, Array]:
        """Class scores and xyxy pixel boxes, from the first output for one image.

        Mask coefficients and keypoints, which follow the scores, are ignored.
        """
        class_count = len(self.labels)
        rows = output.T if self.layout is Layout.ANCHOR_COLUMNS else output
        centers, sizes, scores = rows[:, :2], rows[:, 2:4], rows[:, 4 : 4 + class_count]
        if self._has_class_indices(rows):
            scores = (rows[:, 5:6] == np.arange(class_count)) * rows[:, 4:5]
        elif self.layout is Layout.OBJECTNESS_ROWS or self.is_yolox:
            scores = rows[:, 5 : 5 + class_count] * rows[:, 4:5]
        if self.layout is Layout.END_TO_END_ROWS:
            return scores, rows[:, :4].copy()
        if self.layout is Layout.RT_DETR_ROWS:
            centers, sizes = centers * input_size, sizes * input_size
        elif self.layout is Layout.YOLOX_OFFSET_ROWS:
            cells, strides = _build_yolox_grid(input_size)
            centers, sizes = (centers + cells) * strides, np.exp(sizes.clip(max=20)) * strides
        return scores, build_boxes(centers, sizes)

    def check_output(self, output: Array, input_size: tuple[int, int]) -> None:
        """Raises InputError if the values of `output` contradict the layout of its shape."""
        rows = output.T if self.layout is Layout.ANCHOR_COLUMNS else output
        scores, _ = self.decode_output(output, input_size)
        max_coordinate = abs(rows[:, :4]).max(initial=0)
        if not np.isfinite(output).all() or ((scores < -0.01) | (scores > 1.01)).any():
            problem = "its scores are not between 0 and 1"
        elif (
            self._has_class_indices(rows) and not np.isin(rows[:, 5], range(len(self.labels))).all()
        ):
            problem = f"its sixth column is not a class index below {len(self.labels)}"
        elif self.layout is Layout.RT_DETR_ROWS:
            problem = "its boxes are in pixels" * bool(max_coordinate > MAX_NORMALIZED_COORDINATE)
        elif self.layout is Layout.YOLOX_OFFSET_ROWS:
            problem = "its boxes are in pixels" * bool(max_coordinate > max(input_size) / 2)
        else:
            is_normalized = 0 < max_coordinate < MAX_NORMALIZED_COORDINATE
            problem = "its boxes are not in pixels" if is_normalized else ""
        if problem:
            raise InputError(f"its output has the shape of {self.layout.value}, but {problem}")

    def _has_class_indices(self, rows: Array) -> bool:
        if self.layout is Layout.RT_DETR_ROWS and rows.shape[1] == 6:
            # With two classes both variants have six columns, but no sigmoid gives only 0 and 1.
            return len(self.labels) != 2 or bool(np.isin(rows[:, 5], (0, 1)).all())
        return self.layout is Layout.END_TO_END_ROWS


def identify_output_format(
    model: Any, metadata: ExportMetadata, user_labels: tuple[str, ...]
) -> OutputFormat:
    """The format of an `openvino.Model` with a static input, from its shapes and metadata.

    Args:
        user_labels: The class names to use if `metadata` has none.

    Raises:
        InputError: The model is of no known format.
    """
    if metadata.task and metadata.task not in BOX_TASKS:
        raise InputError(f"its task is {metadata.task}; expected one of {', '.join(BOX_TASKS)}")
    shapes = [
        [axis.get_length() if axis.is_static else -1 for axis in port.partial_shape]
        for port in model.outputs
    ]
    row_count, column_count = shapes[0][1:] if len(shapes[0]) == 3 else (0, 0)
    operations = {node.get_type_name() for node in model.get_ops()}
    labels, class_count = metadata.labels, len(metadata.labels)
    if not labels:
        if row_count != len(_build_yolox_grid(metadata.input_size)[0]) or column_count <= 5:
            raise InputError(
                f"its output of {shapes[0]} is not YOLOX's, and it has no `names` in its ONNX "
                "metadata or in a metadata.yaml beside its .xml, as Ultralytics' exports have"
            )
        labels = user_labels or get_coco_labels()
        if len(labels) != column_count - 5:
            raise InputError(
                f"it has {column_count - 5} classes and no names; list them in detector_classes"
            )
        layout = Layout.YOLOX_ROWS if "Exp" in operations else Layout.YOLOX_OFFSET_ROWS
        return OutputFormat(layout, labels)

    has_mask_prototypes = len(shapes) == 2 and len(shapes[1]) == 4
    extra_count = shapes[1][1] if has_mask_prototypes else metadata.keypoint_value_count
    # Only RT-DETR samples feature maps, in its deformable attention.
    if metadata.head == "RTDETRDecoder" or "GridSample" in operations:
        if column_count in (6, 4 + class_count):
            return OutputFormat(Layout.RT_DETR_ROWS, labels)
    # With one class, YOLOv5's rows are as long as end-to-end ones, but it names no task.
    elif column_count == 5 + class_count + extra_count and not metadata.task:
        return OutputFormat(Layout.OBJECTNESS_ROWS, labels)
    elif column_count == 6 + extra_count:
        return OutputFormat(Layout.END_TO_END_ROWS, labels)
    elif row_count == 4 + class_count + extra_count:
        return OutputFormat(Layout.ANCHOR_COLUMNS, labels)
    raise InputError(f"its output of {shapes[0]} matches no known layout for {class_count} classes")


def _build_yolox_grid(input_size: tuple[int, int]) -> tuple[Array, Array]:
    """The (N, 2) xy cell and the (N, 1) stride of each anchor."""
    width, height = input_size
    levels = [
        np.indices((height // stride, width // stride)).reshape(2, -1)[::-1].T
        for stride in YOLOX_STRIDES
    ]
    return np.vstack(levels), np.repeat(YOLOX_STRIDES, list(map(len, levels)))[:, None]
