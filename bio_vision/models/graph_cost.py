"""Counts the operations of an OpenVINO graph: a measure of cost that repeats exactly."""

from math import prod
from typing import Any

INT8_COST_RATIO = 0.6
"""CPU time of an int8 operation relative to a float one, on a processor with AVX2 only."""


def count_graph_gflop(model: Any, dynamic_length: int = 1) -> float:
    """Billions of operations in the convolutions and matrix products of one call.

    Args:
        model: An `openvino.Model` with a static input.
        dynamic_length: The length assumed for an axis that depends on the input's values.
    """

    def get_shape(port: Any) -> list[int]:
        axes = port.get_partial_shape()
        return [axis.get_length() if axis.is_static else dynamic_length for axis in axes]

    operation_count = 0.0
    for node in model.get_ops():
        match node.get_type_name():
            case "Convolution":
                products_per_output = prod(get_shape(node.input(1))[1:])
            case "GroupConvolution":
                products_per_output = prod(get_shape(node.input(1))[2:])
            case "MatMul":
                is_transposed = node.get_attributes()["transpose_a"]
                products_per_output = get_shape(node.input(0))[-2 if is_transposed else -1]
            case _:
                continue
        weight = INT8_COST_RATIO if _is_quantized(node.input_value(1).get_node()) else 1
        operation_count += 2 * weight * products_per_output * prod(get_shape(node.output(0)))
    return operation_count / 1e9


def _is_quantized(node: Any) -> bool:
    """Whether `node` yields quantized activations or dequantized 8-bit weights."""
    while node.get_type_name() in ("Convert", "Subtract", "Multiply", "Reshape"):
        node = node.input_value(0).get_node()
    return node.get_type_name() == "FakeQuantize" or node.get_output_element_type(0).bitwidth == 8
