"""Pretraining with weights tied across the four 90-degree rotations of a target.

Units form groups of four, each a 90-degree rotation of the previous one, so what is learned in one
orientation holds in the other three (Cohen and Welling, "Group equivariant convolutional
networks"). The layers are standard ones, whose weights are averaged over the rotations.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from bio_vision.asm3d.model.network import POOLED_CELL_COUNT, Network
from bio_vision.asm3d.training.pretraining import Pretraining

ROTATION_COUNT = 4
MOMENTUM = 0.9
MUON_RATE_FACTOR = 4
"""The learning rate of the Muon updates, as a multiple of Adam's."""


class EquivariantPretraining(Pretraining):
    """Updates the hidden layers with orthogonalized momentum (Jordan and others, "Muon").

    Adam leaves half of the dense ReLUs permanently inactive, and tied weights leave no spare
    capacity. torch's Muon does not accept convolutions, and uses bfloat16, which is slow on CPUs.
    """

    def begin_round(self, rng: np.random.Generator) -> None:
        """Reset the momentum, so that a checkpoint need not store it."""
        super().begin_round(rng)
        tie_rotated_weights(self._network)
        self._momenta = {
            weight: torch.zeros_like(weight[::ROTATION_COUNT])
            for weight in _get_hidden_weights(self._network)
        }

    @torch.no_grad()
    def apply_gradients(self, optimizer: torch.optim.Optimizer) -> None:
        learning_rate = MUON_RATE_FACTOR * optimizer.param_groups[0]["lr"]
        for weight, kernel_size in _get_hidden_weights(self._network).items():
            assert weight.grad is not None
            _average_rotations(weight.grad, kernel_size)
            gradient, weight.grad = weight.grad[::ROTATION_COUNT], None
            momentum = self._momenta[weight].lerp_(gradient, 1 - MOMENTUM)
            nesterov_gradient = gradient.lerp(momentum, MOMENTUM)
            update = _orthogonalize_matrix(nesterov_gradient.flatten(1)).view(gradient.shape)
            weight *= 1 - learning_rate * self._recipe.weight_decay
            # One unit of each group takes the whole update, which the averaging below distributes.
            weight[::ROTATION_COUNT] -= ROTATION_COUNT * learning_rate * update
        super().apply_gradients(optimizer)
        tie_rotated_weights(self._network)


@torch.no_grad()
def tie_rotated_weights(network: Network) -> None:
    """Make the classifier's logits invariant to 90-degree rotations of a view."""
    _average_rotations(network.features.get_parameter("0.weight"), kernel_size=3, input_group=1)
    for weight, kernel_size in _get_hidden_weights(network).items():
        _average_rotations(weight, kernel_size)
    _average_rotations(network.class_head.weight, output_group=1)
    for module in (network.features, network.what.feed, network.join_what):
        for tensor in module.state_dict().values():
            if tensor.ndim == 1:  # Biases, and batch normalization's parameters and statistics.
                _average_rotations(tensor[:, None], input_group=1)


def _get_hidden_weights(network: Network) -> dict[Tensor, int]:
    """Return the weights whose inputs and outputs are both grouped, with their kernel sizes."""
    _, *convolutions = (layer.weight for layer in network.features if isinstance(layer, nn.Conv2d))
    dense = {network.what.feed.weight: math.isqrt(POOLED_CELL_COUNT), network.join_what.weight: 1}
    return {**dict.fromkeys(convolutions, 3), **dense}


def _average_rotations(
    weight: Tensor,
    kernel_size: int = 1,
    output_group: int = ROTATION_COUNT,
    input_group: int = ROTATION_COUNT,
) -> None:
    """Average `weight` in place over its rotations. Group size 1 marks invariant units."""
    shape = len(weight) // output_group, output_group, -1, input_group, kernel_size, kernel_size
    groups = weight.reshape(shape)
    for shift in (2, 1):
        groups = (groups + groups.rot90(shift, (4, 5)).roll((shift, shift), (1, 3))) / 2
    weight.copy_(groups.reshape(weight.shape))


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Bring all singular values close to 1, by Muon's Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
