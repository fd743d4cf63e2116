import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import skimage.data
import torch
from transformers import SiglipConfig, SiglipModel

from bio_vision.core.labels import get_scene_names
from bio_vision.models import scene
from bio_vision.models.siglip import ImageTower, export_image_weights
from bio_vision.models.siglip_numpy import embed_image
from bio_vision.vap.context.stage import ContextSettings

COFFEE = skimage.data.coffee()[..., ::-1]


def build_tiny_siglip(**vision_options):
    shape = {"hidden_size": 24, "num_hidden_layers": 2, "intermediate_size": 300}
    vision = shape | {"image_size": 70, "num_attention_heads": 3} | vision_options
    return SiglipModel(SiglipConfig(text_config=shape, vision_config=vision)).eval()


def test_numpy_tower_matches_transformers(randomize_weights):
    model = randomize_weights(build_tiny_siglip())
    embedding = embed_image(export_image_weights(model), COFFEE)
    with torch.no_grad():
        (expected,) = ImageTower(model)(torch.tensor(COFFEE[None].copy()).float())
    assert embedding == pytest.approx(expected[0].numpy(), abs=1e-4)


def test_another_activation_is_rejected():
    with pytest.raises(ValueError, match="hidden_act is relu"):
        export_image_weights(build_tiny_siglip(hidden_act="relu"))


def test_default_model_needs_a_fraction_of_its_size_in_memory():
    tracemalloc.start()
    try:
        probabilities = scene.classify_scene(ContextSettings().scene_model, COFFEE)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert get_scene_names()[probabilities.argmax()] == "coffee_shop"
    assert peak_bytes < 30e6


def test_a_background_call_finishes_while_the_program_exits():
    script = """
import numpy as np
from bio_vision.core.worker import BackgroundWorker
from bio_vision.models import scene
from bio_vision.vap.context.stage import ContextSettings
scene.run_in_subprocess = lambda _: "the model was converted again"
arguments = ContextSettings().scene_model, np.zeros((224, 224, 3), np.uint8)
BackgroundWorker(lockstep=False).start(lambda: print(len(scene.classify_scene(*arguments))))
"""
    scene.classify_scene(ContextSettings().scene_model, COFFEE)  # Fills the model cache.
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output == f"{len(get_scene_names())}\n"


def test_damaged_weights_are_converted_again(tmp_path, monkeypatch, caplog):
    model = build_tiny_siglip()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(scene, "run_in_subprocess", lambda function: function())
    monkeypatch.setattr("bio_vision.models.siglip.load_siglip", lambda name: model)
    monkeypatch.setattr("bio_vision.models.siglip.embed_prompts", lambda *_: torch.eye(24))
    expected = scene.classify_scene("tiny", COFFEE)
    (path,) = tmp_path.rglob("*.npz")
    content = bytearray(path.read_bytes())
    content[5000] ^= 1
    path.write_bytes(content)
    assert np.array_equal(scene.classify_scene("tiny", COFFEE), expected)
    assert "is damaged" in caplog.text
