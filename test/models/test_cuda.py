from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers as t

from bio_vision.models import faster_rcnn, features, image_text, transformers_detector
from bio_vision.models.runtime import load_network
from test.models.test_transformers_detector import FAMILIES, build_tiny_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def save_feature_network(directory, randomize_weights):
    model = randomize_weights(timm.create_model("test_resnet"))
    timm.models._hub.save_for_hf(model, directory, safe_serialization=True)
    return partial(features._build_export_spec, str(directory))


def save_siglip(directory, randomize_weights):
    shape = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 32}
    config = t.SiglipConfig(text_config=shape, vision_config=shape | {"image_size": 64})
    randomize_weights(t.SiglipModel(config)).save_pretrained(directory)
    return partial(image_text._build_export_spec, str(directory))


def save_rcnn(directory, randomize_weights):
    architecture = "fasterrcnn_mobilenet_v3_large_320_fpn"
    model = randomize_weights(torchvision.models.get_model(architecture, weights_backbone=None))
    torch.save(model.state_dict(), directory / "weights.pth")
    return partial(faster_rcnn.build_export_spec, architecture, str(directory / "weights.pth"))


def save_detector(family, directory, randomize_weights):
    model, processor = build_tiny_model(family)
    randomize_weights(model).save_pretrained(directory)
    processor.save_pretrained(directory)
    return partial(transformers_detector.build_export_spec, str(directory))


SPEC_FACTORIES = {make.__name__: make for make in (save_feature_network, save_siglip, save_rcnn)}
SPEC_FACTORIES |= {family: partial(save_detector, family) for family in FAMILIES}


@pytest.mark.parametrize("make", SPEC_FACTORIES)
def test_auto_takes_the_gpu_and_gives_what_the_cpu_gives(make, tmp_path, photo, randomize_weights):
    build = SPEC_FACTORIES[make](tmp_path, randomize_weights)
    spec = build()
    count, height, width, _ = spec.example_shape
    views = [photo, photo[::-1], photo[:200], photo[:, :300]]
    batches = [np.array([cv2.resize(view, (width, height))] * count) for view in views]
    before = torch.cuda.memory_allocated()

    network = load_network("model", str(tmp_path), build, "auto")
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(network, batches))

    assert torch.cuda.memory_allocated() > before
    for batch, output in zip(batches, outputs, strict=True):
        with torch.no_grad():
            on_cpu = spec.module.eval()(torch.tensor(batch).float())
        for actual, expected in zip(output, on_cpu, strict=True):
            # Some detectors order their outputs by score, which rounding can change.
            actual, expected = np.sort(actual, None), np.sort(expected.numpy(), None)
            assert actual.dtype == np.float32
            assert actual == pytest.approx(expected, abs=0.02 * float(abs(expected).max()))
