"""Each layer against its equation, computed in NumPy."""

import numpy as np
import pytest
import torch
from scipy.signal import correlate
from scipy.special import expit
from torch import nn

from bio_vision.asm3d.model.layers import (
    ElmanJordan,
    FlipFlop,
    Gru,
    make_convolution,
    make_local_response_norm,
)


@pytest.fixture(autouse=True)
def seed_and_disable_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def apply_layer(layer, inputs):
    """Apply `layer` in NumPy: a matrix product for a vector, a convolution for feature maps."""
    weight, bias = layer.weight.numpy(), layer.bias.numpy()
    if inputs.ndim == 1:
        return weight @ inputs + bias
    padded = np.pad(inputs, [(0, 0), (1, 1), (1, 1)])
    maps = np.concatenate([correlate(padded, kernel, "valid") for kernel in weight])
    return maps + bias[:, None, None]


def test_elman_and_jordan_recurrence_follow_equation_4():
    layer = ElmanJordan(2, 2, context_size=1)
    layer.feed.weight[:] = torch.tensor([[1, 2], [-3, 0]])
    layer.feed.bias[:] = torch.tensor([0.5, 0])
    layer.recur.weight[:] = torch.tensor([[10, 0, 100], [0, 1, 0]])
    inputs, previous_output, context = map(torch.tensor, ([[1.0, 2]], [[3.0, 1]], [[0.25]]))
    assert layer(inputs, previous_output, context).tolist() == [[5.5 + 30 + 25, 0]]


def test_elman_layer_without_context_feeds_back_only_its_output():
    layer = ElmanJordan(3, 4)
    inputs, previous_output = torch.randn(1, 3), torch.rand(1, 4)
    expected = (
        apply_layer(layer.feed, inputs[0].numpy())
        + layer.recur.weight.numpy() @ previous_output[0].numpy()
    )
    assert layer(inputs, previous_output)[0].numpy() == pytest.approx(
        np.maximum(expected, 0), abs=1e-6
    )


@pytest.mark.parametrize(("make_layer", "map_shape"), [(nn.Linear, ()), (make_convolution, (5, 5))])
def test_flip_flops_follow_equations_5_to_7(make_layer, map_shape):
    layer, state, expected_state = (
        FlipFlop(make_layer, 3, 2),
        torch.ones(1, 2, *map_shape),
        np.ones((2, *map_shape)),
    )
    for inputs in torch.randn(4, 1, 3, *map_shape):
        output, state = layer(inputs, state)
        j, k = np.split(
            expit(apply_layer(layer.gates, np.concatenate([inputs[0], expected_state]))), 2
        )
        expected_state = j * (1 - expected_state) + (1 - k) * expected_state
        assert state[0].numpy() == pytest.approx(expected_state, abs=1e-5)
        assert output[0].numpy() == pytest.approx(
            np.tanh(apply_layer(layer.out, expected_state)), abs=1e-5
        )


@pytest.mark.parametrize(
    ("j", "k", "expected_states"), [(0, 0, [0, 1]), (1, 0, [1, 1]), (0, 1, [0, 0]), (1, 1, [1, 0])]
)
def test_a_flip_flop_holds_sets_clears_and_toggles(j, k, expected_states):
    layer = FlipFlop(nn.Linear, 2, 1)
    layer.gates.weight[:], layer.gates.bias[:] = 60 * torch.eye(2, 3), -30
    _, state = layer(torch.tensor([[j, k]] * 2).float(), torch.tensor([[0.0], [1.0]]))
    assert state[:, 0].tolist() == pytest.approx(expected_states, abs=1e-6)


def test_gate_gradients_follow_equation_8():
    layer, expected_state = FlipFlop(nn.Linear, 1, 1), 0.8
    layer.gates.weight[:], layer.gates.bias[:] = 0, 0
    with torch.enable_grad():
        layer(torch.zeros(1, 1), torch.full((1, 1), expected_state))[1].backward()
    sigmoid_slope = 0.25
    assert (layer.gates.bias.grad / sigmoid_slope).tolist() == pytest.approx(
        [1 - expected_state, -expected_state]
    )


def test_the_gru_resets_and_updates():
    layer, inputs, state = Gru(nn.Linear, 3, 2), torch.randn(1, 3), torch.rand(1, 2)
    x, h = inputs[0].numpy(), state[0].numpy()
    reset, update = np.split(expit(apply_layer(layer.gates, np.r_[x, h])), 2)
    expected = update * h + (1 - update) * np.tanh(
        apply_layer(layer.candidate, np.r_[x, reset * h])
    )
    assert layer(inputs, state)[1][0].numpy() == pytest.approx(expected, abs=1e-6)


def test_local_response_norm_follows_equation_3():
    maps = 50 * torch.rand(1, 8, 1, 1)
    x = maps.numpy().ravel()
    neighbor_energy = np.array([np.square(x[max(0, f - 2) : f + 3]).sum() for f in range(8)])
    expected = x / (2 + 1e-4 * neighbor_energy) ** 0.75
    assert make_local_response_norm()(maps).numpy().ravel() == pytest.approx(expected, rel=1e-5)
