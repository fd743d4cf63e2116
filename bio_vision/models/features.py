"""Crop features from a timm network."""

from functools import partial
from pathlib import Path
from typing import Any

from bio_vision.core.arrays import Floats, Image
from bio_vision.models.network import BATCH_AXES, ExportSpec
from bio_vision.models.runtime import expand_home, load_network

DEFAULT_FEATURE_NETWORK = "timm/mobilenetv3_large_100.ra_in1k"


class FeatureNetwork:
    def __init__(self, name: str, device: str) -> None:
        name = expand_home(name)
        build_spec = partial(_build_export_spec, name)
        # A few small crops cost the least CPU time on one thread.
        self._network = load_network("feature network", name, build_spec, device)

    def __call__(self, crops: Image) -> Floats:
        """A row of features for each crop."""
        return self._network(crops)[0]


def load_backbone(name: str, **options: Any) -> tuple[Any, Any]:
    """The torch modules of a timm network's input normalization, and of the network."""
    import timm

    from bio_vision.models.normalize import Normalize

    source = "local-dir" if Path(name).is_dir() else "hf-hub"
    backbone = timm.create_model(f"{source}:{name}", pretrained=True, **options)
    config = timm.data.resolve_model_data_config(backbone)
    return Normalize(config["mean"], config["std"]), backbone


def _build_export_spec(name: str) -> ExportSpec:
    import torch

    class Features(torch.nn.Sequential):
        def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
            return (super().forward(images),)

    return ExportSpec(Features(*load_backbone(name, num_classes=0)), (2, 96, 96, 3), {}, BATCH_AXES)
