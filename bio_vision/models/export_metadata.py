"""Reads an exported detector, and the metadata that its exporter stored."""

import ast
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import yaml

from bio_vision.core.errors import InputError
from bio_vision.models.openvino_core import get_core, import_openvino

METADATA_KEYS = ("names", "task", "imgsz", "stride", "head", "end2end", "kpt_shape")


@dataclass(frozen=True)
class ExportMetadata:
    labels: tuple[str, ...]
    """Empty if the exporter stores none, as YOLOX's."""
    task: str
    """Empty if the exporter stores none, as YOLOv5's."""
    head: str
    """The class name of the head, which recent Ultralytics releases store."""
    is_end_to_end: bool
    """Whether the head was trained to give one box for each object."""
    input_size: tuple[int, int]
    """Width and height."""
    stride: int
    keypoint_value_count: int


def is_exported_model(path: Path) -> bool:
    """Whether `path` names an ONNX file, an OpenVINO .xml file or a directory with one."""
    if path.suffix.lower() in (".onnx", ".xml") or path.name.endswith("_openvino_model"):
        return True
    return any(path.glob("*.xml"))


def read_exported_model(path: Path) -> tuple[Any, ExportMetadata]:
    """The `openvino.Model` at `path`, and its metadata.

    Raises:
        InputError: The file is missing or unreadable, or its input or metadata is invalid.
    """
    if path.is_dir():
        xml_paths = list(path.glob("*.xml"))
        if len(xml_paths) != 1:
            raise InputError(f"it holds {len(xml_paths)} .xml files; expected 1")
        [path] = xml_paths
    if not path.is_file():
        raise InputError("there is no such file or directory")
    ov, is_onnx = import_openvino(), path.suffix.lower() == ".onnx"
    try:
        model = get_core().read_model(path)
    except RuntimeError:
        expected = "an ONNX file" if is_onnx else f"a model, with {path.stem}.bin beside it,"
        raise InputError(f"it is not {expected} that OpenVINO can read") from None
    shapes = [port.partial_shape for port in model.inputs]
    if len(shapes) != 1 or not shapes[0].compatible(ov.PartialShape([-1, 3, -1, -1])):
        actual = ", ".join(map(str, shapes))
        raise InputError(f"its inputs are {actual}; expected one of [N,3,height,width]")
    fields = _read_onnx_fields(model) if is_onnx else _read_yaml_fields(path)
    try:
        return model, _parse_fields(fields, list(shapes[0])[2:])
    except (KeyError, TypeError, ValueError):
        raise InputError("its metadata has invalid `names`, `imgsz` or `stride`") from None


def _parse_fields(fields: dict[str, Any], input_sides: list[Any]) -> ExportMetadata:
    names = fields.get("names", [])
    if not isinstance(names, dict | list):
        raise TypeError(names)
    if input_sides and all(side.is_static for side in input_sides):
        height, width = (side.get_length() for side in input_sides)
    else:
        height, width = fields.get("imgsz", (640, 640))
    return ExportMetadata(
        labels=tuple(str(names[index]) for index in range(len(names))),
        task=str(fields.get("task", "")),
        head=str(fields.get("head", "")),
        is_end_to_end=fields.get("end2end") is True,
        input_size=(int(width), int(height)),
        stride=int(fields.get("stride", 32)),
        keypoint_value_count=int(prod(fields.get("kpt_shape", [0]))),
    )


def _read_onnx_fields(model: Any) -> dict[str, Any]:
    fields = {}
    for key in METADATA_KEYS:
        if model.has_rt_info(["framework", key]):
            text = model.get_rt_info(["framework", key]).astype(str)
            try:
                fields[key] = ast.literal_eval(text)
            except (ValueError, SyntaxError):
                fields[key] = text
    return fields


def _read_yaml_fields(xml_path: Path) -> dict[str, Any]:
    # The second name is YOLOv5's.
    for path in (xml_path.with_name("metadata.yaml"), xml_path.with_suffix(".yaml")):
        if path.is_file():
            try:
                fields = yaml.safe_load(path.read_bytes())
            except (OSError, yaml.YAMLError):
                fields = None
            if not isinstance(fields, dict):
                raise InputError(f"{path} is not a readable YAML mapping")
            return fields
    return {}
