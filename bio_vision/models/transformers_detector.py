"""Prepares any detection model of the transformers library for export."""

from dataclasses import asdict, replace
from typing import Any

import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from bio_vision.core.errors import InputError
from bio_vision.core.labels import select_trained_classes
from bio_vision.models.detector_metadata import DetectorMetadata
from bio_vision.models.hub import load_pretrained
from bio_vision.models.network import SIZE_AXES, ExportSpec
from bio_vision.models.normalize import Normalize

DYNAMIC_SIZE_MODEL_TYPES = ("detr", "conditional_detr", "table-transformer", "yolos")
"""Others, such as Deformable DETR, keep the size at which they were converted."""
DEFAULT_INPUT_SIZE = (640, 480)


class DetectionModule(torch.nn.Module):
    """Maps BGR images to the scores of `class_indices`, and normalized centers and sizes."""

    def __init__(
        self, model: torch.nn.Module, normalize: Normalize, class_indices: list[int]
    ) -> None:
        super().__init__()
        self.model, self.normalize, self.class_indices = model, normalize, class_indices
        self.is_softmax = False

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.model(pixel_values=self.normalize(images))
        scores = output.logits.softmax(-1) if self.is_softmax else output.logits.sigmoid()
        return scores[..., self.class_indices], output.pred_boxes


def build_export_spec(name: str, is_backbone_quantized: bool = False) -> ExportSpec:
    model, loading_info = load_pretrained(
        AutoModelForObjectDetection, name, dtype=torch.float32, output_loading_info=True
    )
    if loading_info["missing_keys"]:
        raise InputError(f"it has no weights for {min(loading_info['missing_keys'])}")
    processor = load_pretrained(AutoImageProcessor, name)
    mean, std = (
        (processor.image_mean, processor.image_std)
        if processor.do_normalize
        else ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
    )
    labels = select_trained_classes(model.config.id2label)
    module = DetectionModule(model, Normalize(mean, std), list(labels))
    metadata = DetectorMetadata(tuple(labels.values()), "other")
    # The processor pads with zeros after normalizing, which is the mean color.
    red, green, blue = (round(255 * value) for value in mean)
    metadata = _add_input_geometry(metadata, processor, model.config, (blue, green, red))
    width, height = metadata.fixed_input_size or DEFAULT_INPUT_SIZE
    with torch.no_grad():
        logits = model(pixel_values=torch.zeros(1, 3, height, width)).logits
    # A softmax head has one more output than classes, for "no object".
    if logits.shape[-1] > len(model.config.id2label):
        module.is_softmax, metadata = True, replace(metadata, head_family="query_softmax")
    dynamic_axes = () if metadata.fixed_input_size else SIZE_AXES
    return ExportSpec(
        module, (1, height, width, 3), asdict(metadata), dynamic_axes, is_backbone_quantized
    )


def _add_input_geometry(
    metadata: DetectorMetadata, processor: Any, config: Any, padding_bgr: tuple[int, int, int]
) -> DetectorMetadata:
    """Sets the input size and the padding that the checkpoint was trained with."""
    exact_size = _get_size(processor.size, "width", "height")
    max_size = _get_size(processor.size, "max_width", "max_height")
    pad_size = getattr(processor, "pad_size", None) if processor.do_pad else None
    padded_size = _get_size(pad_size, "width", "height")
    if not (exact_size or padded_size) and config.model_type in DYNAMIC_SIZE_MODEL_TYPES:
        return replace(metadata, nominal_area=max_size[0] * max_size[1] if max_size else None)
    width, height = padded_size or exact_size or max_size or DEFAULT_INPUT_SIZE
    # Windowed attention, as in RF-DETR, splits the patch grid evenly.
    backbone_config = getattr(config, "backbone_config", None)
    if window_count := getattr(backbone_config, "num_windows", 0):
        multiple = backbone_config.patch_size * window_count  # type: ignore[union-attr]
        width, height = (max(round(side / multiple), 1) * multiple for side in (width, height))
    return replace(
        metadata,
        fixed_input_size=(width, height),
        is_stretched=bool(exact_size),
        padding_bgr=None if exact_size else padding_bgr,
    )


def _get_size(size: Any, width_key: str, height_key: str) -> tuple[int, int] | None:
    return (size[width_key], size[height_key]) if size and size.get(width_key) else None
