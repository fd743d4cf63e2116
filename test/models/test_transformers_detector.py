import cv2
import pytest
import torch
import transformers as t

from bio_vision.core.errors import InputError
from bio_vision.models.calibration import CALIBRATIONS
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.models.transformers_detector import DYNAMIC_SIZE_MODEL_TYPES, build_export_spec

NAMES = {0: "N/A", 1: "person", 2: "N/A", 3: "cat", 4: "cup"}
SQUARE = {"size": {"height": 64, "width": 64}}


def build_resnet_config(*stages):
    return t.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 16, 16], depths=[1] * 4, out_indices=list(stages)
    )


def build_detr_options(*stages):
    layers = {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32}
    return layers | {
        "backbone_config": build_resnet_config(*stages),
        "decoder_ffn_dim": 32,
        "num_queries": 12,
    }


def build_rt_detr_options():
    widths = {"encoder_in_channels": [16] * 3, "decoder_in_channels": [32] * 3}
    # Every cell is a query, since random weights leave the choice among them to rounding.
    return (
        build_detr_options(2, 3, 4)
        | widths
        | {"encoder_hidden_dim": 32, "d_model": 32, "num_queries": 84}
    )


def build_rf_detr_options():
    backbone = {"model_type": "rf_detr_dinov2", "hidden_size": 24, "num_hidden_layers": 2}
    backbone |= {"num_attention_heads": 2, "patch_size": 8, "image_size": 64, "out_indices": [2]}
    decoder = {"d_model": 32, "decoder_layers": 1, "decoder_ffn_dim": 32, "group_detr": 1}
    return decoder | {"backbone_config": backbone, "num_queries": 64}


FAMILIES = {
    "detr": (t.DetrImageProcessor, {}, build_detr_options(4) | {"d_model": 32}),
    "conditional_detr": (
        t.ConditionalDetrImageProcessor,
        {},
        build_detr_options(4) | {"d_model": 32},
    ),
    "table-transformer": (t.DetrImageProcessor, {}, build_detr_options(4) | {"d_model": 32}),
    "deformable_detr": (
        t.DeformableDetrImageProcessor,
        {},
        build_detr_options(2, 3, 4) | {"d_model": 64},
    ),
    "yolos": (
        t.YolosImageProcessor,
        {},
        {"hidden_size": 24, "num_hidden_layers": 2, "intermediate_size": 32}
        | {"num_detection_tokens": 12, "image_size": [64, 96]},
    ),
    "rt_detr": (t.RTDetrImageProcessor, SQUARE, build_rt_detr_options()),
    "rt_detr_v2": (t.RTDetrImageProcessor, SQUARE, build_rt_detr_options()),
    "d_fine": (t.RTDetrImageProcessor, SQUARE, build_rt_detr_options()),
    "rf_detr": (t.RfDetrImageProcessor, SQUARE, build_rf_detr_options()),
}


def build_tiny_model(family):
    make_processor, sizing, shape = FAMILIES[family]
    config = t.AutoConfig.for_model(family, id2label=NAMES, **shape)
    return t.AutoModelForObjectDetection.from_config(config), make_processor(**sizing)


@pytest.fixture(autouse=True)
def keep_weak_detections(monkeypatch):
    """Random softmax heads score below the calibrated threshold."""
    monkeypatch.setitem(CALIBRATIONS, "query_softmax", CALIBRATIONS["other"])


def load_detector(directory):
    return Detector(
        DetectorSettings(detector=str(directory), detector_area=192 * 128, device="cpu")
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_it_finds_what_transformers_finds(
    family, float32_runtime, tmp_path, photo, randomize_weights, compute_match_ratio
):
    model, processor = build_tiny_model(family)
    randomize_weights(model).save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    detector = load_detector(tmp_path / "model")
    assert detector.labels == ("person", "cat", "cup")

    sizes = [(64, 64)] if FAMILIES[family][1] else [(640, 480)]
    for width, height in [(192, 128), (96, 256)] if family in DYNAMIC_SIZE_MODEL_TYPES else sizes:
        image = cv2.resize(photo, (width, height))
        inputs = processor(image[..., ::-1].copy(), do_resize=False, return_tensors="pt")
        with torch.no_grad():
            outputs = model(inputs.pixel_values)
        # The library reports only the best classes, so those that have no name must not win.
        outputs.logits = _mask_unnamed_classes(outputs.logits)
        [expected] = processor.post_process_object_detection(outputs, 0.0, [(height, width)])
        boxes = expected["boxes"].numpy().clip(0, [width, height] * 2)
        names = [NAMES[index] for index in expected["labels"].tolist()]
        detections = detector.detect_raw(image)
        assert (
            compute_match_ratio(detections, detector.labels, boxes, expected["scores"], names)
            > 0.99
        )


def _mask_unnamed_classes(logits):
    logits = logits.clone()
    if logits.shape[-1] > len(NAMES):
        logits[..., -1] = logits[..., [0, 2, -1]].logsumexp(-1)
    logits[..., [0, 2]] = -100
    return logits


def test_a_model_without_its_trained_head_is_refused(float32_runtime, tmp_path):
    model, processor = build_tiny_model("detr")
    model.model.save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    with pytest.raises(InputError, match="has no weights for"):
        load_detector(tmp_path / "model")


PADDED = {
    "size": {"max_height": 64, "max_width": 64},
    "do_pad": True,
    "pad_size": {"height": 64, "width": 64},
}


@pytest.mark.parametrize("family", ["detr", "rt_detr_v2"])
def test_fine_tuned_checkpoint_is_padded_as_in_training(
    family, float32_runtime, tmp_path, photo, randomize_weights
):
    model, _ = build_tiny_model(family)
    processor = FAMILIES[family][0](**PADDED, image_mean=[0.2, 0.4, 0.6])
    randomize_weights(model).save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    image = cv2.resize(photo, (64, 48))
    with torch.no_grad():
        outputs = model(processor(image[..., ::-1].copy(), return_tensors="pt").pixel_values)
    logits = outputs.logits[0]
    scores = (logits.softmax(-1) if family == "detr" else logits.sigmoid())[:, [1, 3, 4]].numpy()

    detector = load_detector(tmp_path / "model")
    detections = detector.detect_raw(image)

    assert (detector.profile.fixed_input_size, detector.profile.is_stretched) == ((64, 64), False)
    distances = abs(detections.scores.max(1)[:, None] - scores.max(1))
    assert distances.min(1).max() < 1e-4
    # Boxes are relative to the padded input, whose top left corner the image fills.
    expected_x = 64 * (outputs.pred_boxes[0, :, 0] + outputs.pred_boxes[0, :, 2] / 2).numpy()
    assert detections.boxes[0, 2] == pytest.approx(
        min(expected_x[distances[0].argmin()], 64), abs=0.1
    )


def test_input_size_is_a_multiple_of_the_attention_window(tmp_path):
    model, _ = build_tiny_model("rf_detr")
    model.save_pretrained(tmp_path)
    t.RfDetrImageProcessor(size={"max_height": 100, "max_width": 120}).save_pretrained(tmp_path)
    assert build_export_spec(str(tmp_path)).metadata["fixed_input_size"] == (128, 96)
