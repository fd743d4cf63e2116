"""A small network with the structure of a YOLO is exported at one size and run at others."""

import os

import cv2
import numpy as np
import onnx
import pytest
import torch
import yaml
from torch import nn

from bio_vision.core.boxes import build_boxes, clip_boxes, compute_sizes
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.models.openvino_core import import_openvino

STRIDES = (8, 16, 32)
LABELS = ("ant", "bee", "fly")
EXPORT_SIDE = 96


class TinyYolo(nn.Module):
    """Three feature maps, attention on the last, and a head with constant anchors."""

    def __init__(
        self,
        bin_count=16,
        is_joint=True,
        anchor_offset=0.5,
        has_position_bias=False,
        box_activation=None,
    ):
        super().__init__()
        self.bin_count, self.is_joint, self.anchor_offset = bin_count, is_joint, anchor_offset
        self.position_bias = torch.rand(3, 3) if has_position_bias else 0
        self.stems = nn.ModuleList(nn.Conv2d(3, 8, stride, stride) for stride in STRIDES)
        self.box_head = nn.Conv2d(8, 4 * bin_count, 1)
        if box_activation:
            layers = [
                layer
                for _ in range(2)
                for layer in (nn.Conv2d(8, 8, 3, padding=1), box_activation())
            ]
            self.box_head = nn.Sequential(*layers, self.box_head)
        nn.init.constant_(list(self.box_head.parameters())[-1], 2)
        self.class_head = nn.Conv2d(8, len(LABELS), 1)

    def forward(self, images):
        maps = [stem(images) for stem in self.stems]
        batch_size, _, height, width = maps[-1].shape
        tokens = (maps[-1] + self.position_bias).reshape(batch_size, 2, 4, height * width)
        attention = (tokens.transpose(2, 3) @ tokens).softmax(-1)
        maps[-1] = maps[-1] + (tokens @ attention).reshape(batch_size, 8, height, width)

        def flatten(levels):
            return torch.cat([level.reshape(*level.shape[:2], -1) for level in levels], 2)

        box_maps = [self.box_head(level) for level in maps]
        class_maps = [self.class_head(level) for level in maps]
        if self.is_joint:
            logits = flatten(
                [torch.cat(pair, 1) for pair in zip(box_maps, class_maps, strict=True)]
            )
            distances, class_logits = logits.split([4 * self.bin_count, len(LABELS)], 1)
        else:
            distances, class_logits = flatten(box_maps), flatten(class_maps)
        if self.bin_count > 1:
            weights = distances.reshape(batch_size, 4, self.bin_count, -1).softmax(2)
            distances = (weights * torch.arange(self.bin_count)[:, None]).sum(2)
        cells = [np.indices(level.shape[2:])[::-1].reshape(2, -1) for level in maps]
        anchors = torch.tensor(np.hstack(cells) + self.anchor_offset).float()
        strides = torch.tensor(np.repeat(STRIDES, [level.shape[1] for level in cells])).float()
        start, end = anchors - distances[:, :2], anchors + distances[:, 2:]
        boxes = torch.cat([(start + end) / 2, end - start], 1) * strides
        return torch.cat([boxes, class_logits.sigmoid()], 1)


def export_and_load(model, directory, batch_size=1):
    ov = import_openvino()
    example = torch.zeros(batch_size, 3, EXPORT_SIDE, EXPORT_SIDE)
    converted = ov.convert_model(torch.export.export(model, (example,)), input=list(example.shape))
    ov.save_model(converted, directory / "yolo.xml", compress_to_fp16=False)
    (directory / "metadata.yaml").write_text(yaml.safe_dump({"names": LABELS, "task": "detect"}))
    return Detector(DetectorSettings(detector=str(directory)))


def assert_matches_torch(detector, model, image):
    with torch.no_grad():
        rows = model(torch.tensor(image).flip(2).permute(2, 0, 1)[None] / 255)[0].T.numpy()
    expected_boxes = clip_boxes(build_boxes(rows[:, :2], rows[:, 2:4]), image.shape[1::-1])
    detections = detector.detect(image)
    assert abs(detections.boxes[:, None] - expected_boxes).max(2).min(1).max() < 0.01
    is_visible = compute_sizes(expected_boxes).min(1) >= 1
    best_row = (rows[:, 4:].max(1) * is_visible).argmax()
    assert detections.boxes[0] == pytest.approx(expected_boxes[best_row], abs=0.01)
    assert detections.scores[0].argmax() == rows[best_row, 4:].argmax()


@pytest.mark.parametrize(("bin_count", "is_joint", "batch_size"), [(4, True, 1), (1, False, 2)])
def test_static_export_runs_at_any_size(
    bin_count, is_joint, batch_size, float32_runtime, tmp_path, photo, randomize_weights
):
    model = randomize_weights(TinyYolo(bin_count, is_joint))
    detector = export_and_load(model, tmp_path, batch_size)
    profile = detector.profile
    assert (profile.fixed_input_size, profile.stride, profile.nominal_area) == (None, 32, 96 * 96)
    for size in [(96, 96), (320, 64), (128, 224)]:
        assert_matches_torch(detector, model, cv2.resize(photo, size))


@pytest.mark.parametrize("options", [{"anchor_offset": 0}, {"has_position_bias": True}])
def test_graph_of_another_kind_keeps_export_size(
    options, float32_runtime, tmp_path, photo, randomize_weights
):
    model = randomize_weights(TinyYolo(bin_count=4, **options))
    detector = export_and_load(model, tmp_path)
    assert detector.profile.fixed_input_size == (96, 96)
    assert_matches_torch(detector, model, cv2.resize(photo, (96, 96)))


@pytest.mark.parametrize(("activation", "is_sparse"), [(nn.SiLU, True), (nn.Hardswish, False)])
@pytest.mark.parametrize("is_joint", [True, False])
def test_box_branches_with_silu_run_only_at_candidates(
    activation, is_sparse, is_joint, float32_runtime, tmp_path, photo
):
    torch.manual_seed(0)
    model = TinyYolo(4, is_joint, box_activation=activation).eval()
    with torch.no_grad():  # Some anchors score below the threshold.
        model.class_head.weight *= 10
        model.class_head.bias -= 3
    detector = export_and_load(model, tmp_path)
    branch_gflop = 2 * (144 + 36 + 9) * 2 * 9 * 8 * 8 / 1e9
    stem_gflop = 2 * 3 * 96 * 96 * 3 * 8 / 1e9
    assert (detector.profile.cost_gflop < stem_gflop + branch_gflop) == is_sparse
    for size in [(96, 96), (320, 64)]:
        assert_matches_torch(detector, model, cv2.resize(photo, size))


def test_cost_counts_convolutions_and_matrix_products(tmp_path):
    stem_products = 3 * 96 * 96 * 3 * 8
    head_products = (144 + 36 + 9) * 8 * (4 + len(LABELS))
    attention_products = 2 * 8 * 9 * 9
    expected = 2 * (stem_products + head_products + attention_products) / 1e9
    profile = export_and_load(TinyYolo(bin_count=1), tmp_path).profile
    assert profile.cost_gflop == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore")
def test_onnx_rewrite_is_cached_until_the_file_changes(
    float32_runtime, tmp_path, photo, monkeypatch
):
    path, image = tmp_path / "yolo.onnx", cv2.resize(photo, (160, 96))
    settings = DetectorSettings(detector=str(path), device="cpu")
    for seed in (0, 1):
        torch.manual_seed(seed)
        model = TinyYolo(bin_count=4, box_activation=nn.SiLU).eval()
        torch.onnx.export(model, torch.zeros(1, 3, EXPORT_SIDE, EXPORT_SIDE), path, dynamo=False)
        graph = onnx.load(path)
        onnx.helper.set_model_props(graph, {"names": str(list(LABELS)), "task": "detect"})
        onnx.save(graph, path)
        os.utime(path, (0, 0))
        assert_matches_torch(Detector(settings), model, image)
        with monkeypatch.context() as patch:
            patch.delattr("bio_vision.models.exported_detector.read_exported_model")
            assert_matches_torch(Detector(settings), model, image)
