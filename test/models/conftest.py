from functools import partial

import numpy as np
import pytest
from skimage.data import astronaut

from bio_vision.core.boxes import compute_iou
from bio_vision.models import convert, model_cache, openvino_network, runtime


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """An empty cache of converted models. The hub's cache is not changed."""
    monkeypatch.setattr(model_cache.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache" / "models"


@pytest.fixture
def float32_runtime(empty_cache, monkeypatch):
    """Full precision, for comparing with torch. Converting in this process saves its imports."""

    def convert_in_process(build_spec, directory):
        convert.convert_network(build_spec(), directory)

    monkeypatch.setattr(runtime, "_convert_in_subprocess", convert_in_process)
    monkeypatch.setitem(openvino_network.CPU_OPTIONS, "INFERENCE_PRECISION_HINT", "f32")
    monkeypatch.setattr(convert, "save_model", partial(model_cache.save_model, compress=False))


@pytest.fixture(scope="session")
def photo():
    return np.ascontiguousarray(astronaut()[..., ::-1])


@pytest.fixture(scope="session")
def randomize_weights():
    """Gives a network random weights under which its output depends on the image."""
    import torch

    def randomize_weights(model):
        torch.manual_seed(0)
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            elif isinstance(layer, torch.nn.Linear):
                layer.reset_parameters()
        return model.eval()

    return randomize_weights


@pytest.fixture(scope="session")
def compute_match_ratio():
    """The fraction of a detector's outputs that the library gives too, in box, name and score."""

    def compute_match_ratio(detections, labels, boxes, scores, names):
        is_match = compute_iou(detections.boxes, np.asarray(boxes)) > 0.97
        is_match &= np.array(labels)[detections.scores.argmax(1), None] == np.array(names)
        is_match &= abs(detections.scores.max(1)[:, None] - np.asarray(scores)) < 0.001
        # The library may truncate its list.
        is_listed = detections.scores.max(1) >= float(min(scores))
        assert is_listed.any()
        return is_match.any(1)[is_listed].mean()

    return compute_match_ratio
