"""Evaluates a chain of convolutions only at selected cells of its output.

A YOLO's box branches are a quarter of its operations, and their output is read only at the few
anchors that hold an object.
"""

from dataclasses import dataclass
from itertools import batched
from typing import Any, Self

import cv2
import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.models.openvino_core import import_openvino, run_float32

KERNEL_SIDES = (3, 3, 1)
"""Of an Ultralytics box branch, whose layers have a SiLU between them."""
_ROW_OFFSETS, _COLUMN_OFFSETS = np.divmod(np.arange(9), 3)


@dataclass(frozen=True)
class SparseBranch:
    weights: list[Array]
    """For each layer, (kernel rows x kernel columns x input channels + 1) x output channels.
    The last row is the bias."""

    @classmethod
    def from_arrays(cls, arrays: list[Array]) -> tuple[Self, ...]:
        """The branches whose `weights` are concatenated in `arrays`."""
        return tuple(cls(list(each)) for each in batched(arrays, len(KERNEL_SIDES)))

    @classmethod
    def from_graph(cls, output_port: Any) -> tuple[Self, Any] | None:
        """The branch that ends at `output_port` and its input port, or None if it is another kind.

        The graph must have static shapes.
        """
        port, weights = output_port, list[Array]()
        for side in reversed(KERNEL_SIDES):
            node = port.get_node()
            if node.get_type_name() in ("Multiply", "Swish"):
                node = node.input_value(0).get_node()
            if node.get_type_name() != "Add":
                return None
            convolution = node.input_value(0).get_node()
            if convolution.get_type_name() != "Convolution":
                return None
            kernel, bias = (_read_constant(each.input_value(1)) for each in (convolution, node))
            if kernel is None or bias is None or kernel.shape[2:] != (side, side):
                return None
            rows = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
            weights.insert(0, np.vstack([rows, bias.reshape(1, -1)]))
            port, first_input = convolution.input_value(0), convolution.input(0)
        branch = cls(weights)
        return (branch, port) if branch._matches_graph(first_input, output_port) else None

    def evaluate_cells(self, features: Array, mask: Array) -> Array:
        """A row of outputs for each set cell of `mask`. `features` is channels x height x width."""
        first, second, last = self.weights
        if not mask.any():
            return last[:0]
        is_needed: Array = cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        rows = np.arange(mask.size).reshape(mask.shape)
        hidden = _convolve_cells(features.reshape(-1, mask.size).T, rows, is_needed, first)
        rows = is_needed.cumsum().reshape(mask.shape) - 1
        return _convolve_cells(hidden, rows, mask, second) @ last[:-1] + last[-1]

    def _matches_graph(self, first_input: Any, output_port: Any) -> bool:
        """Compares all cells on random features, which checks activations, strides and padding."""
        ov, source = import_openvino(), first_input.get_source_output()
        parameter = ov.opset13.parameter(source.shape, source.get_element_type())
        first_input.replace_source_output(parameter.output(0))
        try:
            model = ov.Model([output_port], [parameter]).clone()
        finally:
            first_input.replace_source_output(source)
        features = np.random.default_rng(0).normal(size=list(source.shape)).astype(np.float32)
        expected = run_float32(model, [features])[0][0]
        mask = np.ones(features.shape[2:], bool)
        actual = self.evaluate_cells(features[0], mask)
        expected = expected.reshape(len(expected), -1).T
        return actual.shape == expected.shape and np.allclose(actual, expected, 1e-3, 1e-3)


def _convolve_cells(features: Array, rows: Array, mask: Array, weights: Array) -> Array:
    """A 3x3 convolution with zero padding, and a SiLU, at the set cells of `mask`.

    `rows` holds each cell's row in `features`.
    """
    padded = np.full((len(rows) + 2, rows.shape[1] + 2), -1)
    padded[1:-1, 1:-1] = rows
    y, x = np.nonzero(mask)
    neighbors = padded[y[:, None] + _ROW_OFFSETS, x[:, None] + _COLUMN_OFFSETS]
    windows = features[neighbors]
    windows[neighbors < 0] = 0
    halves = (windows.reshape(len(y), -1) @ weights[:-1] + weights[-1]) / 2
    return halves * (1 + np.tanh(halves))


def _read_constant(port: Any) -> Array | None:
    """The float values at `port`, or None if they are computed or quantized."""
    node = port.get_node()
    while node.get_type_name() in ("Convert", "Reshape", "Unsqueeze"):
        node = node.input_value(0).get_node()
    if node.get_type_name() != "Constant":
        return None
    return node.get_data(dtype=np.float32, copy=True).reshape(list(port.shape))
