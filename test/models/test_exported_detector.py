"""The models here are small ONNX graphs with the inputs, outputs and metadata of real exports."""

import numpy as np
import onnx
import pytest
import yaml
from onnx import TensorProto, helper, numpy_helper

from bio_vision.core.errors import InputError
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.models.openvino_core import import_openvino

NAMES = {"names": "{0: 'person', 1: 'cat', 2: 'cup'}"}
METADATA = NAMES | {"task": "detect", "imgsz": "[64, 64]"}
POSE_METADATA = METADATA | {"task": "pose", "kpt_shape": "[2, 3]"}
RT_DETR_METADATA = METADATA | {"head": "RTDETRDecoder"}
# A cat, the same cat with a lower score, and a cup below the threshold.
ANCHORS = np.array(
    [[32, 20, 16, 8, 0.02, 0.9, 0], [33, 20, 16, 8, 0, 0.6, 0], [9, 20, 4, 4, 0, 0, 0.01]]
)
DETECTION_ROWS = np.array([[24, 16, 40, 24, 0.9, 1], [24, 16, 40, 24, 0.02, 0]])


def append_columns(rows, count):
    return np.pad(rows, ((0, 0), (0, count)), constant_values=7)


def build_yolox_output():
    """The cat, in cell (1, 1) of the map of stride 16, which follows the 64 cells of stride 8."""
    rows = np.zeros((64 + 16 + 4, 8))
    rows[64 + 4 + 1] = [1, 0.25, np.log(1), np.log(0.5), 0.9, 0, 1, 0]
    return rows


def save_export(path, output, metadata, input_size=(64, 64), color_weights=0.0, batch_size=1):
    """Saves a graph that gives `output` plus `color_weights` times each input channel's mean."""
    weights = np.broadcast_to(color_weights, (3, *output.shape)).reshape(3, -1)
    constants = {"weights": weights, "bias": output.ravel()}
    constants = {name: value.astype(np.float32) for name, value in constants.items()}
    constants["shape"] = np.array([batch_size, *output.shape])
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["color"], axes=[2, 3], keepdims=0),
        helper.make_node("Gemm", ["color", "weights", "bias"], ["flat"]),
        helper.make_node("Reshape", ["flat", "shape"], ["output0"]),
        helper.make_node("Relu", ["images"], ["mask_prototypes"]),
    ]
    output_names = ["output0"] + ["mask_prototypes"] * (metadata.get("task") == "segment")
    graph = helper.make_graph(
        nodes,
        "detector",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [batch_size, 3, *input_size])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in output_names],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def load_detector(path, classes="person, cat, cup"):
    return Detector(DetectorSettings(detector=str(path), detector_classes=classes))


LETTERBOXED_EXPORTS = {
    "v8": (ANCHORS.T, METADATA),
    "v8 pose": (append_columns(ANCHORS, 6).T, POSE_METADATA),
    "v8 segment": (append_columns(ANCHORS, 3).T, METADATA | {"task": "segment"}),
    "v5": (np.insert(ANCHORS / [1, 1, 1, 1, 0.95, 0.95, 0.95], 4, 0.95, 1), NAMES),
    "end to end": (DETECTION_ROWS, METADATA),
    "end to end pose": (append_columns(DETECTION_ROWS, 6), POSE_METADATA),
    "yolox": (build_yolox_output(), {}),
}


@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize("layout", LETTERBOXED_EXPORTS)
def test_boxes_are_in_image_pixels(layout, batch_size, tmp_path):
    path = save_export(tmp_path / "yolo.onnx", *LETTERBOXED_EXPORTS[layout], batch_size=batch_size)
    detector = load_detector(path)
    wide = detector.detect_raw(np.zeros((320, 640, 3), np.uint8))
    tall = detector.detect_raw(np.zeros((128, 96, 3), np.uint8))
    assert detector.labels == ("person", "cat", "cup")
    assert detector.profile.fixed_input_size == (64, 64)
    assert wide.boxes == pytest.approx(np.array([[240, 160, 400, 240]]), abs=0.01)
    assert tall.boxes == pytest.approx(np.array([[48, 32, 80, 48]]), abs=0.01)
    assert wide.scores[0, 1] == pytest.approx(0.9, abs=0.001)


@pytest.mark.parametrize(
    ("names", "scores"),
    [
        ("['person', 'cat', 'cup']", [0.1, 0.9, 0.2]),
        ("['person', 'cat', 'cup']", [0.9, 1]),
        ("['person', 'cat']", [0.1, 0.9]),
        ("['person', 'cat']", [0.9, 1]),
    ],
)
def test_rt_detr_boxes_are_relative_to_stretched_image(names, scores, tmp_path):
    output = np.array([[0.5, 0.5, 0.25, 0.5, *scores]])
    path = save_export(tmp_path / "rtdetr.onnx", output, RT_DETR_METADATA | {"names": names})
    detections = load_detector(path).detect_raw(np.zeros((100, 400, 3), np.uint8))
    assert detections.boxes == pytest.approx(np.array([[150, 25, 250, 75]]), abs=0.01)
    assert detections.scores[0, 1] == pytest.approx(0.9, abs=0.001)


def test_box_repeated_for_each_class_is_one_detection(tmp_path):
    output = np.array([[24, 16, 40, 24, 0.6, 1], [24, 16, 40, 24, 0.3, 0]])
    detector = load_detector(save_export(tmp_path / "yolo.onnx", output, METADATA))
    scores = detector.detect_raw(np.zeros((64, 64, 3), np.uint8)).scores
    assert scores == pytest.approx(np.array([[0.3, 0.6, 0]]), abs=0.001)


@pytest.mark.parametrize("input_size", [(64, 64), ("height", "width")])
def test_yolo_input_is_rgb_from_0_to_1_with_gray_padding(input_size, tmp_path):
    output = np.array([[32.0, 16, 8, 8, 0, 0, 0]]).T
    path = save_export(tmp_path / "yolo.onnx", output, METADATA, input_size, np.eye(7)[4:, :, None])
    red = np.full((50, 100, 3), (0, 0, 255), np.uint8)
    expected = np.add([1, 0, 0], 114 / 255) / 2
    assert load_detector(path).detect_raw(red).scores[0] == pytest.approx(expected, abs=0.002)


def test_yolox_input_is_bgr_from_0_to_255(tmp_path):
    output = build_yolox_output() * [1, 1, 1, 1, 1 / 0.9, 0, 0, 0]
    path = save_export(tmp_path / "yolox.onnx", output, {}, color_weights=np.eye(8)[5:, None] / 255)
    scores = load_detector(path).detect_raw(np.full((64, 64, 3), (51, 0, 255), np.uint8)).scores
    assert scores[0] == pytest.approx([0.2, 0, 1], abs=0.002)


@pytest.mark.parametrize("name", ["", "yolo.xml"])
def test_openvino_export_loads_from_directory_or_xml(name, tmp_path):
    ov, directory = import_openvino(), tmp_path / "yolo_openvino_model"
    model = ov.Core().read_model(save_export(tmp_path / "yolo.onnx", ANCHORS.T, {}))
    ov.save_model(model, directory / "yolo.xml")
    metadata = {"names": {0: "ant", 1: "bee", 2: "fly"}, "task": "detect"}
    (directory / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    detector = load_detector(directory / name)
    assert detector.labels == ("ant", "bee", "fly")
    assert detector(np.zeros((64, 64, 3), np.uint8)).boxes.round().tolist() == [[24, 16, 40, 24]]


def test_no_object_gives_empty_arrays(tmp_path):
    detector = load_detector(save_export(tmp_path / "yolo.onnx", np.zeros((7, 20)), METADATA))
    detections = detector(np.zeros((1, 900, 3), np.uint8))
    assert (detections.boxes.shape, detections.scores.shape) == ((0, 4), (0, 3))


@pytest.mark.parametrize(
    ("output", "metadata", "message"),
    [
        (ANCHORS.T, {}, "no `names`"),
        (ANCHORS.T, METADATA | {"names": "dict(a=1)"}, "invalid `names`"),
        (ANCHORS.T, METADATA | {"names": "['person']"}, "no known layout for 1 classes"),
        (ANCHORS.T, METADATA | {"task": "obb"}, "task is obb"),
        (ANCHORS.T * 5, METADATA, "scores are not between 0 and 1"),
        (ANCHORS.T / 64, METADATA, "boxes are not in pixels"),
        (DETECTION_ROWS[:, [0, 1, 2, 3, 5, 4]], METADATA, "not a class index"),
        (ANCHORS, RT_DETR_METADATA, "RT-DETR, but its boxes are in pixels"),
        (build_yolox_output() + np.eye(8)[0] * 60, {}, "YOLOX, but its boxes are in pixels"),
        (np.zeros((84, 12)), {}, "7 classes and no names; list them in detector_classes"),
    ],
)
def test_undecodable_export_is_refused(output, metadata, message, tmp_path):
    with pytest.raises(InputError, match=f"yolo.onnx.*{message}"):
        load_detector(save_export(tmp_path / "yolo.onnx", output, metadata))


def test_missing_or_damaged_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load_detector(tmp_path / "yolo.onnx")
    (tmp_path / "yolo.onnx").write_text("<html>")
    with pytest.raises(InputError, match="not an ONNX file"):
        load_detector(tmp_path / "yolo.onnx")
