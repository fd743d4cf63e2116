from fractions import Fraction
from functools import partial
from urllib.error import URLError

import cv2
import pytest
import torch
import torchvision
from torchvision.models.detection.image_list import ImageList
from torchvision.models.resnet import Bottleneck, ResNet

from bio_vision.core.errors import InputError
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.models.faster_rcnn_decoding import FasterRcnnModule

SMALL = "fasterrcnn_mobilenet_v3_large_320_fpn"


@pytest.fixture(autouse=True)
def few_proposals(monkeypatch):
    """The box head's cost is proportional to the proposal count, which is 1,000 by default."""
    get_model = partial(torchvision.models.get_model, rpn_post_nms_top_n_test=150)
    monkeypatch.setattr(torchvision.models, "get_model", get_model)


@pytest.fixture(autouse=True)
def shallow_resnet(monkeypatch):
    """One block in each stage: conversion takes time in proportion to the layer count."""

    def build_resnet(norm_layer=None, **_):
        return ResNet(Bottleneck, [1, 1, 1, 1], norm_layer=norm_layer)

    monkeypatch.setattr("torchvision.models.detection.faster_rcnn.resnet50", build_resnet)


def load_detector(name, **settings):
    return Detector(DetectorSettings(detector=f"torchvision:{name}", device="cpu", **settings))


@pytest.mark.parametrize(
    "architecture", [SMALL, "fasterrcnn_resnet50_fpn", "fasterrcnn_resnet50_fpn_v2"]
)
def test_it_finds_what_torchvision_finds(
    architecture, float32_runtime, tmp_path, photo, randomize_weights, compute_match_ratio
):
    model = torchvision.models.get_model(
        architecture, weights_backbone=None, min_size=128, box_detections_per_img=5000
    )
    model = randomize_weights(model)
    image = cv2.resize(photo, (192, 128))
    rgb = torch.tensor(image).flip(2).permute(2, 0, 1) / 255
    # Batch statistics from a real image, or the signal dies out on its way through.
    for layer in model.backbone.train().modules():
        layer.momentum = 1
    with torch.no_grad():
        model.backbone(model.transform([rgb])[0].tensors)
        model.roi_heads.box_predictor.cls_score.weight *= 8
        for layer in model.roi_heads.box_head.train().modules():
            layer.momentum = 1
        model.backbone.eval()
        model([rgb])
        [expected] = model.eval()([rgb])
    torch.save(model.state_dict(), tmp_path / "weights.pth")

    detector = load_detector(f"{architecture}:{tmp_path / 'weights.pth'}", detector_area=192 * 128)
    detections = detector.detect_raw(image)

    categories = torchvision.models.get_model_weights(architecture).DEFAULT.meta["categories"]
    names = [categories[index] for index in expected["labels"]]
    assert (len(detector.labels), detector.labels[0]) == (80, "person")
    # torchvision also lets a proposal's lesser classes suppress other boxes, so a few differ.
    assert (
        compute_match_ratio(
            detections, detector.labels, expected["boxes"], expected["scores"], names
        )
        > 0.7
    )


@pytest.mark.parametrize("architecture", [SMALL, "fasterrcnn_resnet50_fpn"])
@torch.no_grad()
def test_each_proposal_is_scored_as_torchvision_scores_it(architecture, photo, randomize_weights):
    model = torchvision.models.get_model(architecture, weights_backbone=None)
    decoded = FasterRcnnModule(
        randomize_weights(model), list(range(91))
    ).double()  # So rounding drops no proposal.
    images = torch.tensor(cv2.resize(photo, (192, 128)))[None].double()
    pixels, sizes, heads = decoded.normalize(images), [(128, 192)], model.roi_heads
    for layer in model.backbone.train().modules():
        layer.momentum = 1
    model.backbone(pixels)
    features = model.backbone.eval()(pixels)
    proposals, _ = model.rpn(ImageList(pixels, sizes), features)
    logits, _ = heads.box_predictor(heads.box_head(heads.box_roi_pool(features, proposals, sizes)))

    [actual], _ = decoded(images)

    assert len(actual) > 50
    torch.testing.assert_close(actual.sort(0).values, logits.softmax(1).sort(0).values)


def test_an_image_without_a_proposal_has_no_objects(
    float32_runtime, tmp_path, photo, randomize_weights
):
    model = randomize_weights(torchvision.models.get_model(SMALL, weights_backbone=None))
    torch.nn.init.constant_(model.rpn.head.cls_logits.bias, -100)
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    detections = load_detector(f"{SMALL}:{tmp_path / 'weights.pth'}")(photo)
    assert (detections.boxes.shape, detections.scores.shape) == ((0, 4), (0, 80))


def test_an_unknown_network_lists_the_known(float32_runtime):
    with pytest.raises(InputError, match=r"R-CNNs are .*fasterrcnn_resnet50_fpn"):
        load_detector("resnet50")


@pytest.mark.parametrize(
    ("content", "message"),
    [({"weight": Fraction(1, 2)}, "tensors only"), ({"weight": torch.ones(1)}, "not a state_dict")],
)
def test_a_file_of_something_else_is_refused(content, message, float32_runtime, tmp_path):
    torch.save(content, tmp_path / "weights.pth")
    with pytest.raises(InputError, match=message):
        load_detector(f"{SMALL}:{tmp_path / 'weights.pth'}")


def test_a_failed_download_says_how_to_use_a_file(float32_runtime, tmp_path, monkeypatch):
    def offline(*_):
        raise URLError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "urlopen", offline)
    with pytest.raises(InputError, match=f"https://.*no route.*torchvision:{SMALL}:FILE"):
        load_detector(SMALL)
