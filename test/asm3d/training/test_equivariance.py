from contextlib import closing

import numpy as np
import pytest
import torch

from bio_vision.asm3d.datasets import load_dataset
from bio_vision.asm3d.model.network import Network
from bio_vision.asm3d.recipe import Task, make_recipe
from bio_vision.asm3d.training.equivariance import EquivariantPretraining
from bio_vision.sim.cube.objects import Body
from bio_vision.sim.cube.opengl_renderer import CubeRenderer


def test_pretraining_updates_every_layer_and_logits_are_rotation_invariant(photo_directory):
    task = Task(str(photo_directory), body=Body(faces=6))
    split = load_dataset(task.dataset, None).train
    torch.manual_seed(0)
    network = Network(make_recipe(task, {"pretrain_cubes": 4}), split.classes, split.channels)
    optimizer = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0)
    rng = np.random.default_rng(0)
    with closing(CubeRenderer(split.channels, task.body)) as renderer:
        stage = EquivariantPretraining(network, renderer, split)
        stage.begin_round(rng)
        layers = [*network.features[:9:4], network.what.feed, network.join_what, network.class_head]
        initial_weights = [layer.weight.clone() for layer in layers]
        stage.run_batch(0)[0].backward()
        stage.apply_gradients(optimizer)
    for layer, initial_weight in zip(layers, initial_weights, strict=True):
        assert (layer.weight - initial_weight).norm() > 0.01 * initial_weight.norm()

    views = rng.integers(256, size=(2, 4, 4, 3), dtype=np.uint8).repeat(16, 1).repeat(16, 2)
    network.eval()
    upright, *rotated = (
        network.classify_views(np.rot90(views, rotation, (1, 2)).copy()).logits.detach().numpy()
        for rotation in range(4)
    )
    logit_difference = float(np.abs(upright[0] - upright[1]).max())
    assert logit_difference > 0
    assert np.array(rotated) == pytest.approx(np.array([upright] * 3), abs=logit_difference / 20)
