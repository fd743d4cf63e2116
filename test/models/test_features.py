import cv2
import numpy as np
import pytest
import timm
import torch

from bio_vision.models.features import FeatureNetwork


def test_features_are_those_that_timm_gives(float32_runtime, tmp_path, photo, randomize_weights):
    model = randomize_weights(timm.create_model("test_resnet"))
    timm.models._hub.save_for_hf(model, tmp_path / "model", safe_serialization=True)
    crops = np.array([cv2.resize(photo[:side, :side], (96, 96)) for side in (100, 300, 500)])
    config = timm.data.resolve_model_data_config(model)
    pixels = torch.tensor((crops[..., ::-1] / 255 - config["mean"]) / config["std"]).float()
    with torch.no_grad():
        maps = model.forward_features(pixels.permute(0, 3, 1, 2))
        expected = model.forward_head(maps, pre_logits=True).numpy()

    network = FeatureNetwork(str(tmp_path / "model"), "cpu")

    first = network(crops)
    assert network(crops[2:]) == pytest.approx(expected[2:], abs=1e-4)
    assert first == pytest.approx(expected, abs=1e-4)
    assert abs(expected[0] - expected[2]).max() > 0.01
