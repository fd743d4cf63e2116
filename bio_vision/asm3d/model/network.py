"""ASM-3D's three pathways (what, where and position) and their output heads (section II-D)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from bio_vision.asm3d.model.actions import build_action_table
from bio_vision.asm3d.model.glimpse import GLIMPSE_SIZE_PX, WINDOW_SIZES_PX, extract_glimpses
from bio_vision.asm3d.model.layers import (
    ElmanJordan,
    FlipFlop,
    Gru,
    make_convolution,
    make_local_response_norm,
)
from bio_vision.asm3d.recipe import Recipe
from bio_vision.core.arrays import Array

POSITION_LAYER_SIZES = (128, 64)
ADVANTAGE_SCALE = 0.25
"""Scales the advantages down against the state value, since one step changes the return little."""
POOLED_CELL_COUNT = (GLIMPSE_SIZE_PX // 4) ** 2
"""Cells of a feature map after two 2 x 2 poolings."""


class RecurrentState(NamedTuple):
    """What the network carries from one view to the next. Each tensor has one row per search."""

    what: Tensor
    where_fine: Tensor
    where_coarse: Tensor
    where: Tensor
    where_gated: Tensor
    position: Tensor
    position_gated: Tensor
    probabilities: Tensor
    q_values: Tensor

    def select_rows(self, indices: Array) -> "RecurrentState":
        return RecurrentState(*(tensor[indices] for tensor in self))

    def reset_rows(self, mask: Tensor, initial_state: "RecurrentState") -> "RecurrentState":
        """Return a copy with the rows of `initial_state` where `mask` is true."""
        return RecurrentState(
            *(
                initial.where(mask.view(-1, *[1] * (initial.ndim - 1)), current)
                for initial, current in zip(initial_state, self, strict=True)
            )
        )


class PoseFeatures(NamedTuple):
    """The network's input about each camera's pose and path."""

    position: Array
    """The input of the position pathway, one row per search."""
    action_features: Array | None
    """(N, 4, actions), for saccades only: the unit vector to each action's goal in camera axes,
    then the best view quality that the search has already had of that goal."""


class NetworkInput(NamedTuple):
    glimpses: Tensor
    features: Tensor
    """The classifier's convolutional features of `glimpses`."""
    position: Tensor
    action_features: Tensor | None


class NetworkOutput(NamedTuple):
    logits: Tensor
    """(N, classes + 1). The background is last."""
    q_values: Tensor
    """(N, actions)."""
    bearing: Tensor
    """(N, 3): the target face's normal in camera axes. Its length falls with uncertainty."""
    absence_logit: Tensor
    """(N,): the log odds that the object has no target on any face."""


class Network(nn.Module):
    """The ASM-3D network. The attribute names of its layers are keys in the weight files.

    Args:
        recipe: Layer sizes and the action space.
        classes: Target class names, without the background.
        channels: Channels of a view: 1, or 3 for BGR.
    """

    def __init__(self, recipe: Recipe, classes: tuple[str, ...], channels: int) -> None:
        super().__init__()
        self.recipe, self.classes, self.channels = recipe, classes, channels
        glimpse_channels, logit_count = len(WINDOW_SIZES_PX) * channels, len(classes) + 1
        self.action_count = action_count = len(build_action_table(recipe))
        position_size = 5 + action_count if recipe.uses_saccades else 4 if recipe.odometry else 2
        gated_layer = FlipFlop if recipe.memory == "flip-flop" else Gru
        what_size, where_size = recipe.what_size, recipe.where_size
        fine_channels, coarse_channels = recipe.where_maps

        self.features = _build_feature_extractor(glimpse_channels, recipe)
        self.what = ElmanJordan(recipe.what_maps[-1] * POOLED_CELL_COUNT, what_size, logit_count)
        self.where_fine = gated_layer(make_convolution, glimpse_channels, fine_channels)
        self.where_coarse = gated_layer(make_convolution, fine_channels, coarse_channels)
        self.where_norm = make_local_response_norm() if recipe.norm == "lrn" else nn.Identity()
        self.where = ElmanJordan(coarse_channels * POOLED_CELL_COUNT, where_size, action_count)
        self.where_gated = gated_layer(nn.Linear, where_size, where_size)
        self.position = ElmanJordan(position_size, POSITION_LAYER_SIZES[0])
        self.position_gated = gated_layer(nn.Linear, *POSITION_LAYER_SIZES)
        # One dense layer over all three pathways, split because pretraining runs only `what`.
        self.join_what = nn.Linear(what_size, what_size)
        self.join_rest = nn.Linear(where_size + POSITION_LAYER_SIZES[1], what_size, bias=False)
        self.class_head = nn.Linear(what_size, logit_count)
        self.value_head = nn.Linear(what_size, action_count + 1)
        self.bearing_head = nn.Linear(what_size, 3)
        self.absence_head = nn.Linear(what_size, 1)
        self.urge_head = nn.Linear(what_size, 2)  # Gains of the action features.
        self._initialize_weights()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def to_tensor(self, array: Array) -> Tensor:
        """Move `array` to the network's device. Floating-point arrays become float32."""
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self.class_head.weight.device)

    def make_initial_state(self, search_count: int) -> RecurrentState:
        """Return ones for the flip-flops, as in the paper, and zeros for the other layers."""
        recipe, weight = self.recipe, self.class_head.weight
        fine, coarse = (
            weight.new_ones(
                search_count, GLIMPSE_SIZE_PX // stride, GLIMPSE_SIZE_PX // stride, channels
            )
            for stride, channels in enumerate(recipe.where_maps, 1)
        )
        return RecurrentState(
            what=weight.new_zeros(search_count, recipe.what_size),
            where_fine=fine.permute(0, 3, 1, 2),
            where_coarse=coarse.permute(0, 3, 1, 2),
            where=weight.new_zeros(search_count, recipe.where_size),
            where_gated=weight.new_ones(search_count, recipe.where_size),
            position=weight.new_zeros(search_count, POSITION_LAYER_SIZES[0]),
            position_gated=weight.new_ones(search_count, POSITION_LAYER_SIZES[1]),
            probabilities=weight.new_zeros(search_count, len(self.classes) + 1),
            q_values=weight.new_zeros(search_count, self.action_count),
        )

    def encode_views(self, views: Array, pose_features: PoseFeatures) -> NetworkInput:
        """Run the part without recurrence on (N, H, W, C) uint8 views."""
        glimpses = self._preprocess_views(views)
        position, action_features = pose_features
        return NetworkInput(
            glimpses,
            self.features(glimpses),
            self.to_tensor(position),
            None if action_features is None else self.to_tensor(action_features),
        )

    def forward(
        self, inputs: NetworkInput, state: RecurrentState
    ) -> tuple[NetworkOutput, RecurrentState]:
        what = self.what(inputs.features, state.what, state.probabilities)
        maps, fine = self.where_fine(inputs.glimpses, state.where_fine)
        maps, coarse = self.where_coarse(self._pool_maps(maps), state.where_coarse)
        where = self.where(self._pool_maps(maps).flatten(1), state.where, state.q_values)
        where_output, where_gated = self.where_gated(where, state.where_gated)
        position = self.position(inputs.position, state.position)
        position_output, position_gated = self.position_gated(position, state.position_gated)
        joint = self.join_what(what) + self.join_rest(torch.cat([where_output, position_output], 1))
        outputs = self._apply_heads(joint, inputs.action_features)
        jordan_context = outputs.logits.detach().softmax(1), outputs.q_values.detach()
        hidden = what, fine, coarse, where, where_gated, position, position_gated
        return outputs, RecurrentState(*hidden, *jordan_context)

    def classify_views(self, views: Array) -> NetworkOutput:
        """Run only the what pathway, without recurrence, as in pretraining (figure 5)."""
        what = torch.relu(self.what.feed(self.features(self._preprocess_views(views))))
        return self._apply_heads(self.join_what(what))

    def _preprocess_views(self, views: Array) -> Tensor:
        glimpses = self.to_tensor(extract_glimpses(views)).permute(0, 3, 1, 2) / 255
        if not self.recipe.adapt:
            return glimpses
        # The middle window lies within a face, so the background does not bias its statistics.
        middle_window = glimpses[:, self.channels : 2 * self.channels]
        mean = middle_window.mean((2, 3), keepdim=True)
        std = (middle_window - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
        return (glimpses - mean.repeat(1, len(WINDOW_SIZES_PX), 1, 1)) / (std + 0.05)

    def _pool_maps(self, maps: Tensor) -> Tensor:
        return torch.relu(max_pool2d(self.where_norm(maps), 2))

    def _apply_heads(self, joint: Tensor, action_features: Tensor | None = None) -> NetworkOutput:
        joint = torch.relu(joint)
        bearing = self.bearing_head(joint)
        state_value, q_values = self.value_head(joint).split([1, self.action_count], 1)
        if action_features is not None:
            # Two terms with learned gains: alignment with the bearing, and inhibition of return.
            approach_gain, inhibition_gain = self.urge_head(joint).chunk(2, 1)
            gains = torch.cat([approach_gain * bearing.detach(), -inhibition_gain], 1)
            q_values = q_values + (gains[:, None] @ action_features)[:, 0]
        if self.recipe.dueling:
            q_values = state_value + ADVANTAGE_SCALE * (q_values - q_values.mean(1, keepdim=True))
        return NetworkOutput(
            self.class_head(joint), q_values, bearing, self.absence_head(joint)[:, 0]
        )

    @torch.no_grad()
    def _initialize_weights(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.xavier_normal_(layer.weight)
                if layer.bias is not None:
                    layer.bias.zero_()
        # Zero weights here let Q-learning start from exactly the pretrained classifier's outputs.
        heads = self.value_head, self.bearing_head, self.absence_head, self.urge_head
        for layer in (self.what.recur, self.join_rest, *heads):
            layer.weight.zero_()
        self.bearing_head.bias[0] = 1  # An untrained head reports a target that faces the camera.


def _build_feature_extractor(input_channels: int, recipe: Recipe) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, output_channels in enumerate(recipe.what_maps):
        layers.append(make_convolution(input_channels, output_channels))
        pooling = [nn.MaxPool2d(2)] if index < 2 else []
        if recipe.norm == "batch":
            layers += [*pooling, nn.BatchNorm2d(output_channels)]
        elif pooling:
            layers += [make_local_response_norm(), *pooling]
        layers.append(nn.ReLU())
        input_channels = output_channels
    return nn.Sequential(*layers, nn.Flatten())
