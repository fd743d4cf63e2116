"""The accelerators are faked: their networks run on the CPU, through the same code."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from bio_vision.core.errors import InputError
from bio_vision.models import devices, onnx_runtime_network, openvino_network
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.models.openvino_core import get_core
from test.models.test_exported_detector import ANCHORS, LETTERBOXED_EXPORTS, METADATA, save_export


@pytest.fixture
def export_path(tmp_path):
    return save_export(tmp_path / "yolo.onnx", ANCHORS.T, METADATA)


@pytest.fixture
def compiled_devices(monkeypatch):
    """Adds a GPU and an NPU, and lists the device of each compilation."""
    names = []

    def compile_model(model, name, options):
        if name == "NPU" and model.is_dynamic():
            raise RuntimeError("core.cpp:1:\ndynamic shapes are not supported")
        names.append(name)
        return get_core().compile_model(model, "CPU", openvino_network.CPU_OPTIONS)

    core = SimpleNamespace(
        available_devices=["CPU", "GPU.0", "NPU"],
        compile_model=compile_model,
        read_model=get_core().read_model,
    )
    for module in (devices, openvino_network):
        monkeypatch.setattr(module, "get_core", lambda: core)
    return names


def load_detector(path, device):
    classes = "person, cat, cup"
    return Detector(DetectorSettings(detector=str(path), detector_classes=classes, device=device))


@pytest.mark.parametrize("device", ["intel-gpu", "npu"])
def test_absent_intel_device_is_named(device, export_path, monkeypatch):
    monkeypatch.setattr(devices, "get_core", lambda: SimpleNamespace(available_devices=["CPU"]))
    for name in (export_path, "nobody/nothing"):
        with pytest.raises(InputError, match=f"device is {device}, but OpenVINO finds only CPU"):
            load_detector(name, device)


@pytest.mark.parametrize(("device", "name"), [("intel-gpu", "GPU.0"), ("npu", "NPU")])
def test_export_runs_on_an_intel_device(device, name, export_path, compiled_devices):
    detections = load_detector(export_path, device)(np.zeros((64, 64, 3), np.uint8))
    assert detections.boxes == pytest.approx(np.array([[24, 16, 40, 24]]), abs=0.1)
    assert compiled_devices == [name]


def test_npu_gives_the_default_detector_a_fixed_input(photo, compiled_devices):
    detector = Detector(DetectorSettings(device="npu", detector_area=448 * 336))
    detections = detector(photo)
    assert detector.profile.fixed_input_size == (448, 320)
    assert "person" in np.array(detector.labels)[detections.scores.argmax(1)]
    assert compiled_devices == ["NPU"]


@pytest.mark.parametrize("layout", LETTERBOXED_EXPORTS)
def test_onnx_runtime_gives_what_openvino_gives(layout, tmp_path, photo, monkeypatch):
    monkeypatch.setattr(onnx_runtime_network, "should_use_cuda", lambda device: device == "cuda")
    monkeypatch.setattr(onnx_runtime_network, "PROVIDER", "CPUExecutionProvider")
    monkeypatch.setattr(onnx_runtime_network, "PROVIDER_OPTIONS", {})
    output, metadata = LETTERBOXED_EXPORTS[layout]
    # The box's first coordinate depends on each color channel differently.
    weights = np.zeros((3, *output.shape))
    is_transposed = layout.startswith("v8")
    (weights[:, 0].T if is_transposed else weights[..., 0].T)[:] = [0.5, 1, 2]
    weights *= 0.001 if layout == "yolox" else 1
    path = save_export(tmp_path / "yolo.onnx", output, metadata, color_weights=weights)
    expected = load_detector(path, "cpu")(photo)
    monkeypatch.delattr(openvino_network.OpenVinoNetwork, "infer_without_copy")
    actual = load_detector(path, "cuda")(photo)
    assert len(actual.boxes) == 1
    assert actual.boxes == pytest.approx(expected.boxes, abs=0.05)
    assert actual.scores == pytest.approx(expected.scores, abs=0.001)


def test_export_falls_back_to_the_cpu_with_a_warning(export_path, photo, monkeypatch, caplog):
    monkeypatch.setattr(onnx_runtime_network, "should_use_cuda", lambda _: True)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert len(load_detector(export_path, "cuda")(photo).boxes) == 1
    assert "runs on the CPU and not on CUDA: install onnxruntime-gpu" in caplog.text
