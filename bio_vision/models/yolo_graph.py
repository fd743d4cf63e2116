"""Rewrites a static Ultralytics graph so that it accepts any input size.

An export has its input size in two places: the Reshape constants of the attention blocks, and the
anchors of the head. The first are made relative to their inputs. The head is removed, and
`GridHead` decodes its logits for the few anchors that hold an object.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import build_boxes
from bio_vision.models.openvino_core import import_openvino, run_float32
from bio_vision.models.sparse_branch import SparseBranch

PROBE_SIZE_MULTIPLES = (3, 5)


class UnsupportedGraphError(Exception):
    """The graph is not of the kind that this module can rewrite."""


@dataclass(frozen=True)
class GridHead:
    """The anchor-free head of YOLOv8 and its successors."""

    strides: tuple[int, ...]
    class_count: int
    bin_count: int
    """Bins of the distribution over each edge's distance; 1 if the distance is regressed."""
    box_branches: tuple[SparseBranch, ...] = ()
    """One for each stride, if the graph leaves them out."""

    def decode_logits(self, logits: Sequence[Array], min_score: float) -> tuple[Array, Array]:
        """Class scores and xyxy pixel boxes of the anchors that score above `min_score`.

        Args:
            logits: A (1, C, H, W) map for each stride with the box logits in its first channels,
                then, unless the same maps hold both, one with the class logits in its last. With
                `box_branches`, the first maps are their inputs.
        """
        level_count = len(self.strides)
        class_rows, edge_rows, anchors = [], [], []
        for level, stride in enumerate(self.strides):
            box_map = logits[level][0]
            class_logits = logits[level - level_count][0, -self.class_count :]
            is_candidate = class_logits.max(0) > logit(min_score)
            y, x = np.nonzero(is_candidate)
            class_rows.append(class_logits[:, y, x].T)
            if self.box_branches:
                edge_rows.append(self.box_branches[level].evaluate_cells(box_map, is_candidate))
            else:
                edge_rows.append(box_map[: 4 * self.bin_count, y, x].T)
            anchors.append(np.stack([x + 0.5, y + 0.5, np.full(len(x), stride)], 1))
        edges = np.concatenate(edge_rows).reshape(-1, 4, self.bin_count)
        bins = np.arange(self.bin_count)
        distances = softmax(edges, 2) @ bins if self.bin_count > 1 else edges[..., 0]
        anchor = np.concatenate(anchors)
        boxes = (anchor[:, [0, 1, 0, 1]] + distances * (-1, -1, 1, 1)) * anchor[:, 2:]
        return expit(np.concatenate(class_rows)), boxes


def make_size_dynamic(model: Any, class_count: int, is_sparse: bool) -> tuple[Any, GridHead]:
    """A copy of `model` that maps a (1, 3, H, W) input to the logits for the returned head.

    Args:
        model: An `openvino.Model` with a static input.
        class_count: The number of classes in its metadata.
        is_sparse: Whether to move the box branches into the head, if they are of a known kind.

    Raises:
        UnsupportedGraphError: The copy would not compute what `model` does.
    """
    ov = import_openvino()
    model = model.clone()
    try:
        head, logit_ports = _find_head(model, class_count)
        _verify_head(model, head, logit_ports)
        if is_sparse:
            head, logit_ports = _move_box_branches(head, logit_ports)
        body = ov.Model(logit_ports, model.get_parameters())
        _rewrite_reshapes(body)
        _verify_map_sizes(body, head)
        body.reshape([1, 3, -1, -1])
    except RuntimeError as error:
        raise UnsupportedGraphError(str(error)) from error
    return body, head


def follows_input_size(model: Any, stride: int) -> bool:
    """Whether the anchor count of an unmodified graph is proportional to its input's area."""
    height, width = (multiple * stride for multiple in PROBE_SIZE_MULTIPLES)
    resized = model.clone()
    try:
        resized.reshape([1, 3, height, width])
    except RuntimeError:
        return False
    before, after = (prod(_get_static_shape(each.output(0))[1:]) for each in (model, resized))
    return after > 1 and after * prod(list(model.input().shape)[2:]) == before * height * width


def _get_static_shape(port: Any) -> list[int]:
    shape = port.get_partial_shape()
    return list(shape.to_shape()) if shape.is_static else []


def _find_head(model: Any, class_count: int) -> tuple[GridHead, list[Any]]:
    """The head, and the ports of its logits in the order that `decode_logits` takes."""
    # The Subtract takes the left and top distances from the anchors.
    box_maps = _find_concatenated_maps(_find_anchor_node(model, "Subtract", 2))
    class_maps = _find_concatenated_maps(_find_anchor_node(model, "Sigmoid", class_count))
    is_joint = box_maps == class_maps
    box_channel_count = box_maps[0].shape[1] - (class_count if is_joint else 0)
    input_height = model.input().shape[2]
    strides = tuple(input_height // port.shape[2] for port in box_maps)
    if box_channel_count < 4 or box_channel_count % 4 or len(class_maps) != len(box_maps):
        raise UnsupportedGraphError(f"the box logits have {box_channel_count} channels")
    head = GridHead(strides, class_count, box_channel_count // 4)
    return head, box_maps if is_joint else box_maps + class_maps


def _find_anchor_node(model: Any, type_name: str, channel_count: int) -> Any:
    """The first node of that type whose output is (N, `channel_count`, anchors)."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == type_name:
            shape = _get_static_shape(node.output(0))
            if len(shape) == 3 and shape[1] == channel_count:
                return node
    raise UnsupportedGraphError(f"no {type_name} node has {channel_count} channels")


def _find_concatenated_maps(start_node: Any) -> list[Any]:
    """The nearest (N, C, H, W) maps upstream that are flattened and concatenated."""
    queue, visited_names = deque([start_node]), set()
    while queue:
        node = queue.popleft()
        if node.get_name() in visited_names or node.get_type_name() == "ShapeOf":
            continue
        visited_names.add(node.get_name())
        sources = [port.get_node() for port in node.input_values()]
        if node.get_type_name() == "Concat" and all(map(_is_flattened_map, sources)):
            return [source.input_value(0) for source in sources]
        queue.extend(sources)
    raise UnsupportedGraphError("no feature maps are concatenated")


def _is_flattened_map(node: Any) -> bool:
    if node.get_type_name() != "Reshape":
        return False
    shape = _get_static_shape(node.input(0))
    return len(shape) == 4 and _get_static_shape(node.output(0)) == [
        *shape[:2],
        shape[2] * shape[3],
    ]


def _verify_head(model: Any, head: GridHead, logit_ports: list[Any]) -> None:
    """Runs only the graph's own head, on random logits, and compares every anchor with `head`.

    The top-k selection or NMS that follows in some exports is not run.
    """
    ov = import_openvino()
    parameters = [ov.opset13.parameter(port.shape, port.get_element_type()) for port in logit_ports]
    consumers = [port.get_target_inputs() for port in logit_ports]
    score_port = _find_anchor_node(model, "Sigmoid", head.class_count).output(0)
    box_port = _find_anchor_node(model, "Multiply", 4).output(0)  # Grid units to pixels.

    def connect_head(sources: list[Any]) -> None:
        for source, targets in zip(sources, consumers, strict=True):
            for target in targets:
                target.replace_source_output(source)

    connect_head([parameter.output(0) for parameter in parameters])
    # The image stays an input, because a dynamic export computes its anchors from map shapes.
    head_model = ov.Model([score_port, box_port], parameters + model.get_parameters()).clone()
    connect_head(logit_ports)

    generator = np.random.default_rng(0)
    logits = [generator.uniform(0, 2, list(port.shape)).astype(np.float32) for port in logit_ports]
    image = np.zeros(list(model.input().shape), model.input().element_type.to_dtype())
    outputs = run_float32(head_model, [*logits, image])
    expected_scores, expected_boxes = (output[0].T for output in outputs)
    scores, boxes = head.decode_logits(logits, min_score=0.1)
    # An end-to-end head gives corners; the others give centers and sizes.
    candidates = expected_boxes, build_boxes(expected_boxes[:, :2], expected_boxes[:, 2:])
    if not (
        scores.shape == expected_scores.shape
        and np.allclose(scores, expected_scores, atol=0.02)
        and any(np.allclose(boxes, candidate, atol=2) for candidate in candidates)
    ):
        raise UnsupportedGraphError("its head decodes logits differently")


def _move_box_branches(head: GridHead, logit_ports: list[Any]) -> tuple[GridHead, list[Any]]:
    """The head with its box branches, and the ports that it then reads. Else both unchanged."""
    level_count, ports = len(head.strides), logit_ports
    if len(ports) == level_count:  # Each map concatenates the box and the class logits.
        pairs = [port.get_node().input_values() for port in ports]
        if any(len(pair) != 2 or pair[1].shape[1] != head.class_count for pair in pairs):
            return head, logit_ports
        ports = [pair[index] for index in (0, 1) for pair in pairs]
    branches = list(filter(None, map(SparseBranch.from_graph, ports[:level_count])))
    if len(branches) < level_count:
        return head, logit_ports
    head = replace(head, box_branches=tuple(branch for branch, _ in branches))
    return head, [port for _, port in branches] + ports[level_count:]


def _rewrite_reshapes(body: Any) -> None:
    """Makes each flattening of H x W, and its inverse, follow the size of the flattened map.

    A Reshape is determined by its output shape, so at the export size nothing changes.
    """
    ops = import_openvino().opset13
    maps_by_size: dict[tuple[int, ...], Any] = {}
    for node in body.get_ordered_ops():
        if node.get_type_name() != "Reshape" or not _depends_on_input(node):
            continue
        before, after = _get_static_shape(node.input(0)), _get_static_shape(node.output(0))
        if len(before) != 4 or len(after) < 3 or before[0] != after[0]:
            raise UnsupportedGraphError(f"it reshapes {before} to {after}")
        if after[-1] == before[2] * before[3]:
            maps_by_size[tuple(before[2:])] = node.input_value(0)
            target = ops.constant(np.array([0, *after[1:-1], -1]))
        elif (source_map := maps_by_size.get(tuple(after[2:]))) is not None:
            size = ops.gather(ops.shape_of(source_map), np.array([2, 3]), np.array(0))
            target = ops.concat([ops.constant(np.array([0, after[1]])), size], 0)
        else:
            raise UnsupportedGraphError(f"it reshapes {before} to {after}")
        node.set_attribute("special_zero", True)  # The 0 copies the batch size.
        node.input(1).replace_source_output(target.output(0))


def _depends_on_input(node: Any) -> bool:
    """False for weights and biases, which some exports reshape in the graph."""
    while node.get_input_size() and node.get_type_name() != "ShapeOf":
        node = node.input_value(0).get_node()
    return node.get_type_name() == "Parameter"


def _verify_map_sizes(body: Any, head: GridHead) -> None:
    """Shape inference at another aspect ratio fails on any size that is still a constant."""
    height, width = (multiple * max(head.strides) for multiple in PROBE_SIZE_MULTIPLES)
    body.reshape([1, 3, height, width])
    for port, stride in zip(body.outputs[-len(head.strides) :], head.strides, strict=True):
        if _get_static_shape(port)[2:] != [height // stride, width // stride]:
            raise UnsupportedGraphError(f"its map of stride {stride} does not follow the input")
