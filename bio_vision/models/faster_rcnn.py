"""Prepares torchvision's Faster R-CNN, the detector of the VAP paper, for export."""

import pickle
from dataclasses import asdict
from pathlib import Path
from urllib.error import URLError

import torch
import torchvision
from safetensors.torch import load_file

from bio_vision.core.errors import InputError
from bio_vision.core.labels import select_trained_classes
from bio_vision.models.detector_metadata import DetectorMetadata
from bio_vision.models.faster_rcnn_decoding import FasterRcnnModule
from bio_vision.models.network import SIZE_AXES, ExportSpec


def build_export_spec(architecture: str, weights_path: str) -> ExportSpec:
    architectures = torchvision.models.list_models(include="fasterrcnn_*")
    if architecture not in architectures:
        raise InputError(f"torchvision's Faster R-CNNs are {', '.join(architectures)}")
    default_weights = torchvision.models.get_model_weights(architecture).DEFAULT
    if weights_path:
        model = torchvision.models.get_model(architecture, weights_backbone=None)
        _load_weights(model, Path(weights_path))
        if Path(weights_path).stem.startswith("fasterrcnn_resnet50_fpn_coco-"):
            # torchvision drops the epsilon for these weights, which were trained without one.
            for layer in model.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.eps = 1e-20
    else:
        try:
            model = torchvision.models.get_model(architecture, weights=default_weights)
        except URLError as error:
            raise InputError(
                f"{default_weights.url} did not download ({error.reason}); fetch it, and set "
                f"detector to torchvision:{architecture}:FILE"
            ) from None
    labels = select_trained_classes(dict(enumerate(default_weights.meta["categories"])))
    metadata = DetectorMetadata(
        tuple(labels.values()),
        "other",
        nms_iou=model.roi_heads.nms_thresh,
        proposal_count=model.eval().rpn.post_nms_top_n(),
        # Its proposals are in pixels, which the 8 significant bits of bf16 cannot hold.
        requires_float32=True,
    )
    return ExportSpec(
        FasterRcnnModule(model, list(labels)), (1, 480, 640, 3), asdict(metadata), SIZE_AXES
    )


def _load_weights(model: torch.nn.Module, path: Path) -> None:
    try:
        weights = (
            load_file(path)
            if path.suffix == ".safetensors"
            else torch.load(path, "cpu", weights_only=True)
        )
    except pickle.UnpicklingError:
        raise InputError("the file must hold tensors only, as a saved state_dict does") from None
    try:
        model.load_state_dict(weights)
    except (RuntimeError, TypeError):
        raise InputError("the file is not a state_dict of that network for COCO") from None
