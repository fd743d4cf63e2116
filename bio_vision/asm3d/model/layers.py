"""Recurrent layers: Elman-Jordan, JK flip-flops, and a GRU for comparison.

The attribute names of the modules are keys in the weight files.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

type LayerFactory = Callable[[int, int], nn.Module]
"""Builds a layer from its input and output sizes: `nn.Linear` or `make_convolution`."""


def make_convolution(input_channels: int, output_channels: int) -> nn.Module:
    return nn.Conv2d(input_channels, output_channels, 3, padding=1)


def make_local_response_norm() -> nn.Module:
    """Build equation 3 with AlexNet's constants, since the paper gives none."""
    return nn.LocalResponseNorm(5, alpha=5 * 1e-4, beta=0.75, k=2)  # torch divides alpha by 5.


class ElmanJordan(nn.Module):
    """A dense layer with feedback from its own output (Elman) and the network's (Jordan).

    This is equation 4. With `context_size` 0 it is an Elman layer.
    """

    def __init__(self, input_size: int, size: int, context_size: int = 0) -> None:
        super().__init__()
        self.feed = nn.Linear(input_size, size)
        self.recur = nn.Linear(size + context_size, size, bias=False)

    def forward(self, inputs: Tensor, previous_output: Tensor, *context: Tensor) -> Tensor:
        return torch.relu(self.feed(inputs) + self.recur(torch.cat([previous_output, *context], 1)))


class FlipFlop(nn.Module):
    """JK flip-flops (equations 5 to 7): J sets the state and K clears it."""

    def __init__(self, make_layer: LayerFactory, input_size: int, size: int) -> None:
        super().__init__()
        self.gates = make_layer(input_size + size, 2 * size)
        self.out = make_layer(size, size)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output and the next state."""
        j, k = torch.sigmoid(self.gates(torch.cat([inputs, state], 1))).chunk(2, 1)
        state = torch.lerp(j, 1 - k, state)
        return torch.tanh(self.out(state)), state


class Gru(nn.Module):
    """Gated recurrent units with the interface and output layer of `FlipFlop`."""

    def __init__(self, make_layer: LayerFactory, input_size: int, size: int) -> None:
        super().__init__()
        self.gates = make_layer(input_size + size, 2 * size)
        self.candidate = make_layer(input_size + size, size)
        self.out = make_layer(size, size)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        reset, update = torch.sigmoid(self.gates(torch.cat([inputs, state], 1))).chunk(2, 1)
        candidate = torch.tanh(self.candidate(torch.cat([inputs, reset * state], 1)))
        state = torch.lerp(candidate, state, update)
        return torch.tanh(self.out(state)), state
