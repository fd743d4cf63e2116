"""Runs a network on torch with CUDA, in half precision unless it requires float32."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from bio_vision.core.arrays import Array, Image
from bio_vision.models.network import ExportSpec


class CudaNetwork:
    def __init__(self, spec: ExportSpec) -> None:
        self.metadata = spec.metadata
        self._module = spec.module.eval().cuda()

    def __call__(self, images: Image) -> list[Array]:
        is_half = not self.metadata.get("requires_float32")
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=is_half):
            outputs = self._module(torch.tensor(images, device="cuda").float())
        return [output.float().cpu().numpy() for output in outputs]

    def count_gflop(self, input_shape: tuple[int, ...]) -> float:
        with FlopCounterMode(display=False) as counter:
            self._module(torch.zeros(input_shape, device="cuda"))
        return counter.get_total_flops() / 1e9
