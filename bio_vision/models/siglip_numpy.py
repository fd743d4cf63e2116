"""SigLIP's image tower in NumPy, with one weight matrix in memory at a time.

The tower runs seldom, and compiling it for OpenVINO takes as long as a call and 250 MB.
"""

from collections.abc import Mapping
from math import pi, sqrt
from threading import Thread

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Floats, Image

type Weights = Mapping[str, Array]
"""The arrays of `siglip.export_image_weights`. An open .npz file reads each one on access."""


def embed_image(weights: Weights, image: Image) -> Floats:
    """The unit-length embedding of a BGR `image`, which is stretched to the tower's input."""
    side_px, patch_px = int(weights["image_size"]), int(weights["patch_size"])
    head_count, epsilon = int(weights["num_attention_heads"]), float(weights["layer_norm_eps"])

    def normalize_layer(name: str, tokens: Floats) -> Floats:
        centered = tokens - tokens.mean(1, keepdims=True)
        centered /= np.sqrt(np.square(centered).mean(1, keepdims=True) + epsilon)
        return centered * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def apply_attention(name: str, queries: Floats, tokens: Floats) -> Floats:
        query, key, value = (
            _apply_linear(weights, f"{name}.{part}_proj", inputs)
            .reshape(len(inputs), head_count, -1)
            .swapaxes(0, 1)
            for part, inputs in zip("qkv", (queries, tokens, tokens), strict=True)
        )
        scores = query / sqrt(query.shape[2]) @ key.mT
        scores -= scores.max(2, keepdims=True)
        np.exp(scores, out=scores)
        head_outputs = scores @ value / scores.sum(2, keepdims=True)
        return _apply_linear(weights, f"{name}.out_proj", np.hstack(list(head_outputs)))

    patches = _split_into_patches(image, side_px, patch_px)
    tokens = _apply_linear(weights, "embeddings.patch_embedding", patches)
    tokens += weights["embeddings.position_embedding.weight"]
    for layer_index in range(int(weights["num_hidden_layers"])):
        layer = f"encoder.layers.{layer_index}"
        normalized = normalize_layer(f"{layer}.layer_norm1", tokens)
        tokens += apply_attention(f"{layer}.self_attn", normalized, normalized)
        normalized = normalize_layer(f"{layer}.layer_norm2", tokens)
        tokens += _apply_mlp(weights, f"{layer}.mlp", normalized)
    tokens = normalize_layer("post_layernorm", tokens)
    pooled = apply_attention("head.attention", weights["head.probe"][0], tokens)
    pooled += _apply_mlp(weights, "head.mlp", normalize_layer("head.layernorm", pooled))
    return pooled[0] / np.linalg.norm(pooled)


def _split_into_patches(image: Image, side_px: int, patch_px: int) -> Floats:
    """A row for each patch: its RGB planes, from -1 to 1."""
    pixels = cv2.resize(image[..., ::-1].astype(np.float32) / 127.5 - 1, (side_px, side_px))
    count = side_px // patch_px
    grid = pixels[: count * patch_px, : count * patch_px].reshape(count, patch_px, count, -1, 3)
    return grid.transpose(0, 2, 4, 1, 3).reshape(count * count, -1).astype(np.float32)


def _apply_linear(weights: Weights, name: str, inputs: Floats) -> Floats:
    matrix = weights[f"{name}.weight"]
    outputs, middle = np.empty((len(inputs), len(matrix)), np.float32), len(matrix) // 2

    def multiply_part(part: slice) -> None:
        np.matmul(inputs, matrix[part].astype(np.float32, copy=False).T, out=outputs[:, part])

    # The first tracks of a file wait for this. BLAS's own threads would spin between the calls.
    # An executor would refuse the job once the program starts to exit.
    thread = Thread(target=multiply_part, args=(np.s_[:middle],))
    thread.start()
    multiply_part(np.s_[middle:])
    thread.join()
    outputs *= weights[f"{name}.scale"]
    outputs += weights[f"{name}.bias"]
    return outputs


def _apply_mlp(weights: Weights, name: str, inputs: Floats) -> Floats:
    hidden = _apply_linear(weights, f"{name}.fc1", inputs)
    # GELU's tanh approximation, in place because each temporary array has megabytes.
    gate = np.square(hidden)
    gate *= 0.044715 * sqrt(2 / pi)
    gate += sqrt(2 / pi)
    gate *= hidden
    np.tanh(gate, out=gate)
    gate += 1
    gate *= hidden
    gate /= 2
    return _apply_linear(weights, f"{name}.fc2", gate)
