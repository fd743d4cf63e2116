"""SigLIP's two towers in torch: what is converted for `ImageEncoder` and the scene model."""

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoConfig, AutoTokenizer, SiglipModel

from bio_vision.core.arrays import Array
from bio_vision.models.hub import load_pretrained
from bio_vision.models.normalize import Normalize

DIMENSION_NAMES = (
    "image_size",
    "patch_size",
    "num_hidden_layers",
    "num_attention_heads",
    "layer_norm_eps",
)


def load_siglip(name: str) -> SiglipModel:
    config = load_pretrained(AutoConfig, name)
    if config.model_type != "siglip":
        raise ValueError(f"it is a {config.model_type} model, not a siglip one")
    return load_pretrained(SiglipModel, name, config=config, dtype=torch.float32)


@torch.no_grad()
def embed_prompts(model: SiglipModel, name: str, prompts: list[str]) -> torch.Tensor:
    """A row for each prompt, with the model's logit scale as its length."""
    # SigLIP pools the last position, and was trained with full padding.
    tokens = load_pretrained(AutoTokenizer, name)(
        prompts,
        padding="max_length",
        truncation=True,
        max_length=model.text_model.config.max_position_embeddings,
        return_tensors="pt",
    ).input_ids
    text = torch.cat([model.text_model(batch).pooler_output for batch in tokens.split(32)])
    return functional.normalize(text) * model.logit_scale.exp()


class ImageTower(torch.nn.Module):
    """Maps images of any size to unit-length embeddings."""

    def __init__(self, model: SiglipModel) -> None:
        super().__init__()
        self.size = model.vision_model.config.image_size
        self.normalize = Normalize((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
        self.tower = model.vision_model
        for parent in list(self.tower.encoder.modules()):
            for child_name, child in list(parent.named_children()):
                if isinstance(child, torch.nn.Linear):
                    setattr(parent, child_name, Int8WeightLinear(child))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
        pixels = functional.interpolate(self.normalize(images), self.size, mode="bilinear")
        return (functional.normalize(self.tower(pixels).pooler_output),)


class Int8WeightLinear(torch.nn.Module):
    """A linear layer with 8-bit weights, which OpenVINO keeps in 8 bits in memory."""

    weight: torch.Tensor
    scale: torch.Tensor

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        self.register_buffer("scale", weight.abs().amax(1, keepdim=True).clamp(min=1e-8) / 127)
        self.register_buffer("weight", (weight / self.scale).round().to(torch.int8))
        self.bias = layer.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return functional.linear(inputs, self.weight.float() * self.scale, self.bias)


@torch.no_grad()
def export_image_weights(model: SiglipModel) -> dict[str, Array]:
    """The image tower for `siglip_numpy`: its dimensions, and its parameters by name.

    Each matrix `NAME.weight` has a `NAME.scale` for each row, and is int8 in the encoder's layers.
    """
    config = model.vision_model.config
    if config.hidden_act != "gelu_pytorch_tanh":
        raise ValueError(f"its hidden_act is {config.hidden_act}; expected gelu_pytorch_tanh")
    arrays = {name: value.numpy() for name, value in model.vision_model.state_dict().items()}
    for kind in ("weight", "bias"):
        parts = np.split(arrays.pop(f"head.attention.in_proj_{kind}"), 3)
        arrays |= {f"head.attention.{n}_proj.{kind}": p for n, p in zip("qkv", parts, strict=True)}
    for name, weight in list(arrays.items()):
        if name.endswith(".weight") and weight.ndim > 1 and "position" not in name:
            matrix, scale = weight.reshape(len(weight), -1), np.ones(len(weight), np.float32)
            if name.startswith("encoder."):
                scale = np.abs(matrix).max(1).clip(min=1e-8) / 127
                matrix = (matrix / scale[:, None]).round().astype(np.int8)
            arrays |= {name: matrix, name.removesuffix("weight") + "scale": scale}
    return arrays | {name: np.array(getattr(config, name)) for name in DIMENSION_NAMES}
