"""The part search's what pathway on six-faced MNIST cubes, given a frontal view of the target.

python -m benchmarks.parts_on_cubes --data DIR
"""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np

from bio_vision.asm3d.datasets import load_dataset
from bio_vision.asm3d.parts.searcher import PartSearcher, PartSet
from bio_vision.core.arrays import Array
from bio_vision.core.threads import limit_library_threads
from bio_vision.learning.teaching_photos import make_photo_example
from bio_vision.memory.examples import MAX_USER_EXAMPLES_PER_CLASS
from bio_vision.sim.cube.dataset import Split
from bio_vision.sim.cube.objects import Body, make_cubes
from bio_vision.sim.cube.opengl_renderer import CubeRenderer
from bio_vision.sim.cube.orbit import clip_elevation, pose_to_position

TEST_COUNT = 400


def render_frontal_views(split: Split, indices: Array) -> Array:
    body = Body(faces=6)
    cubes = make_cubes(split, body, indices, np.random.default_rng(0))
    with closing(CubeRenderer(1, body)) as renderer:
        views = renderer.render(cubes.faces, pose_to_position(clip_elevation(cubes.target_rad)))
    return views.repeat(3, -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="contains mnist/; else it is downloaded")
    dataset = load_dataset("mnist", parser.parse_args().data)
    limit_library_threads()
    train, test = dataset.train, dataset.test
    indices = np.concatenate(
        [np.flatnonzero(train.labels == label)[:MAX_USER_EXAMPLES_PER_CLASS] for label in range(10)]
    )
    names = train.labels[indices].astype(str).tolist()
    parts = PartSet(list(map(make_photo_example, render_frontal_views(train, indices), names)))
    answers = [
        PartSearcher(parts).update(view, np.zeros(2)).probabilities[:-1].argmax()
        for view in render_frontal_views(test, np.arange(TEST_COUNT))
    ]
    print(f"accuracy: {np.mean(answers == test.labels[:TEST_COUNT]):.3f}")


if __name__ == "__main__":
    main()
