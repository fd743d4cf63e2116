"""Dense features of an image of any size, from the middle layers of a timm network."""

from functools import partial

from bio_vision.core.arrays import Floats, Image
from bio_vision.models.features import load_backbone
from bio_vision.models.network import SIZE_AXES, ExportSpec
from bio_vision.models.runtime import expand_home, load_network

STRIDE_PX = 8
SIZE_MULTIPLE_PX = 32
MAX_LAYER_CHANNEL_COUNT = 128
"""A wider layer is reduced by a random projection."""
COLOR_CHANNEL_COUNT = 48
COLOR_BANDWIDTHS = (50.0, 14.0, 14.0)
"""Of Y, Cr and Cb, in the Gaussian kernel that the color channels approximate."""
YCRCB_FROM_BGR = ((0.114, 0.587, 0.299), (-0.081, -0.419, 0.5), (0.5, -0.331, -0.169))


class FeatureMapNetwork:
    def __init__(self, name: str, device: str) -> None:
        name = expand_home(name)
        build_spec = partial(_build_export_spec, name)
        self._network = load_network("feature map network", name, build_spec, device)

    def __call__(self, image: Image) -> Floats:
        """Rows x columns x channels, for an image whose sides are multiples of SIZE_MULTIPLE_PX.

        Cell (i, j) is centered on pixel (i, j) * STRIDE_PX. The last COLOR_CHANNEL_COUNT channels
        are random Fourier features of color, which a classification network largely ignores.
        """
        return self._network(image[None])[0][0]


def _build_export_spec(name: str) -> ExportSpec:
    import torch
    from torch.nn import functional

    normalize, backbone = load_backbone(name, features_only=True)
    reductions, channel_counts = backbone.feature_info.reduction(), backbone.feature_info.channels()
    index_by_reduction = {each: index for index, each in enumerate(reductions) if each in (8, 16)}
    if not index_by_reduction:
        raise ValueError(f"it has no feature map of stride 8 or 16, only {reductions}")
    generator = torch.Generator().manual_seed(0)
    projections = [
        torch.randn(MAX_LAYER_CHANNEL_COUNT, count, 1, 1, generator=generator)
        for count in channel_counts
    ]
    generator.manual_seed(0)
    frequencies = torch.randn(COLOR_CHANNEL_COUNT, 3, generator=generator)
    frequencies = frequencies / torch.tensor(COLOR_BANDWIDTHS) @ torch.tensor(YCRCB_FROM_BGR)
    phases = 2 * torch.pi * torch.rand(COLOR_CHANNEL_COUNT, generator=generator)

    class FeatureMap(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.normalize, self.backbone = normalize, backbone

        def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
            layers, maps = self.backbone(self.normalize(images)), []
            for reduction, index in index_by_reduction.items():
                layer = layers[index]
                if channel_counts[index] > MAX_LAYER_CHANNEL_COUNT:
                    layer = functional.conv2d(layer, projections[index].to(images.device))
                if reduction > STRIDE_PX:
                    layer = functional.interpolate(layer, scale_factor=2, mode="bilinear")
                maps.append(layer)
            pixels = functional.avg_pool2d(images.permute(0, 3, 1, 2), STRIDE_PX // 2)
            weights = frequencies[..., None, None].to(images.device)
            colors = functional.conv2d(pixels, weights, phases.to(images.device)).cos()
            maps.append(functional.avg_pool2d(colors, 3, 2, 1, count_include_pad=False))
            return (torch.cat(maps, 1).permute(0, 2, 3, 1),)

    return ExportSpec(FeatureMap(), (1, 128, 160, 3), {}, SIZE_AXES)
