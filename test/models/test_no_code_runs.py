"""Each loader is given a model whose code would create a marker file."""

import json
import os

import pytest
import timm
import torch
import transformers

from bio_vision.models import faster_rcnn, features, siglip, transformers_detector


class MarkerPayload:
    def __init__(self, marker_path):
        self.marker_path = marker_path

    def __reduce__(self):
        return os.mkdir, (str(self.marker_path),)


def save_timm_model(directory):
    timm.models._hub.save_for_hf(
        timm.create_model("test_resnet"), directory, safe_serialization=False
    )
    return features._build_export_spec


def save_yolos_model(directory):
    transformers.YolosConfig(num_hidden_layers=1).save_pretrained(directory)
    return transformers_detector.build_export_spec


def save_siglip_model(directory):
    transformers.SiglipConfig().save_pretrained(directory)
    return siglip.load_siglip


def save_rcnn_model(directory):
    directory.mkdir()
    architecture = "fasterrcnn_mobilenet_v3_large_320_fpn"
    return lambda name: faster_rcnn.build_export_spec(architecture, f"{name}/pytorch_model.bin")


@pytest.mark.parametrize(
    "make", [save_timm_model, save_yolos_model, save_siglip_model, save_rcnn_model]
)
def test_pickled_code_in_the_weights_is_refused(tmp_path, make):
    load = make(tmp_path / "model")
    torch.save({"weight": MarkerPayload(tmp_path / "marker")}, tmp_path / "model/pytorch_model.bin")
    with pytest.raises(Exception, match=r"(?i)weights.only|tensors only"):
        load(str(tmp_path / "model"))
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("load", [transformers_detector.build_export_spec, siglip.load_siglip])
def test_a_models_own_python_is_refused_without_asking(tmp_path, monkeypatch, load):
    monkeypatch.setattr("builtins.input", lambda _: "y")
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    classes = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(ValueError, match="custom code"):
        load(str(tmp_path))
    assert not (tmp_path / "marker").exists()
