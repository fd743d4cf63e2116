import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from bio_vision.asm3d.training import trainer
from bio_vision.asm3d.training.q_learning import QLearning

SMALL_RECIPE = {"pretrain_updates": 4, "search_updates": 4, "rounds": 2, "cameras": 4, "unroll": 3}
SMALL_RECIPE |= {"pretrain_cubes": 4, "max_views": 4}
SMALL_RUN_OPTIONS = [
    "--device=cpu",
    *(f"--set={name}={value}" for name, value in SMALL_RECIPE.items()),
]


@pytest.fixture(autouse=True)
def use_temporary_directory_and_short_validation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trainer, "ROUND_VALIDATION_COUNT", 4)


def test_evaluate_finds_the_weights_trained_on_user_photos(run_asm3d, photo_directory):
    task = ["--dataset", photo_directory, "--shape", "cylinder", "--faces", 6]
    assert "asm3d train" in run_asm3d("evaluate", *task)[2]
    assert run_asm3d("train", *task, *SMALL_RUN_OPTIONS)[0] == 0
    assert next(photo_directory.parent.glob("out/asm3d/*/training.png")).stat().st_size
    assert json.loads(run_asm3d("evaluate", *task)[1])["searches"] == 3 * 2
    (photo_directory / "dent").rename(photo_directory / "ding")
    assert "the weights have the classes dent" in run_asm3d("evaluate", *task)[2]


def test_resumed_run_matches_uninterrupted_run(run_asm3d, photo_directory, monkeypatch):
    train_arguments = ["train", "--dataset", photo_directory, *SMALL_RUN_OPTIONS, "--output"]
    run_asm3d(*train_arguments, "uninterrupted")
    run_batch, update_indices = QLearning.run_batch, []

    def interrupt_fourth_batch(stage, update_index):
        update_indices.append(update_index)
        if len(update_indices) == 4:
            raise KeyboardInterrupt
        return run_batch(stage, update_index)

    monkeypatch.setattr(QLearning, "run_batch", interrupt_fourth_batch)
    assert run_asm3d(*train_arguments, "resumed")[0] == 130
    assert "seed is 0" in run_asm3d(*train_arguments, "resumed", "--seed", 1)[2]
    assert run_asm3d(*train_arguments, "resumed")[0] == 0
    assert update_indices == [0, 1, 2, 3, 2, 3]
    uninterrupted, resumed = (
        load_file(f"{run}/weights.safetensors") for run in ("uninterrupted", "resumed")
    )
    torch.testing.assert_close(uninterrupted, resumed, rtol=0, atol=0)


def test_a_run_is_not_resumed_once_its_photos_have_changed(run_asm3d, photo_directory):
    train_arguments = [
        "train",
        "--dataset",
        photo_directory,
        *SMALL_RUN_OPTIONS,
        "--recipe=paper",
        "--set=stop_threshold=none",
    ]
    train_arguments += ["--set=what_size=16", "--set=where_size=16"]
    assert run_asm3d(*train_arguments)[0] == 0
    shutil.copy(photo_directory / "dent/1.png", photo_directory / "dent/0.png")
    assert "different images" in run_asm3d(*train_arguments)[2]
    shutil.copytree(photo_directory / "dent", photo_directory / "crack")
    assert "different images" in run_asm3d(*train_arguments)[2]


def test_a_second_policy_starts_from_the_classifier_of_the_first(run_asm3d, photo_directory):
    train_arguments = ["train", "--dataset", photo_directory, *SMALL_RUN_OPTIONS, "--output"]
    run_asm3d(*train_arguments, "first")
    start_options = ["--start", "first/classifier.safetensors", "--set", "pretrain_updates=0"]
    assert (
        run_asm3d(
            *train_arguments, "second", *start_options, "--policy", "paper", "--set", "memory=gru"
        )[0]
        == 0
    )
    first, second = (load_file(f"{run}/weights.safetensors") for run in ("first", "second"))
    assert torch.equal(first["features.0.weight"], second["features.0.weight"])
    assert (
        "shape" in run_asm3d(*train_arguments, "third", *start_options, "--set", "what_size=8")[2]
    )


def test_the_papers_recipe_trains_every_pathway_and_keeps_its_threshold(run_asm3d, photo_directory):
    train_arguments = [
        "train",
        "--dataset",
        photo_directory,
        *SMALL_RUN_OPTIONS,
        "--recipe",
        "paper",
        "--output",
        "run",
    ]
    assert run_asm3d(*train_arguments, "--set", "what_size=16", "--set", "where_size=16")[0] == 0
    before, after = (load_file(f"run/{name}.safetensors") for name in ("classifier", "checkpoint"))
    assert not torch.equal(before["features.0.weight"], after["features.0.weight"])
    assert after["join_rest.weight"].abs().sum(0).count_nonzero() == 16 + 64
    result = run_asm3d(
        "evaluate", "--dataset", photo_directory, "--weights", "run/weights.safetensors"
    )[1]
    assert json.loads(result)["threshold"] == 0.95


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--set discont=0.5", "discount"),
        ("--set discount=2", "discount"),
        ("--set faces=6", "--faces"),
        ("--faces 6 --set what_size=10", "multiples of 4"),
        ("--policy paper --faces 6", "saccade"),
        ("--recipe paper --policy saccade", "--policy paper"),
        ("--data nowhere", "nowhere/mnist"),
        ("--dataset mnits", "mnits"),
    ],
)
def test_error_names_the_invalid_option(run_asm3d, arguments, expected_message):
    status, _, error = run_asm3d("train", *arguments.split())
    assert (status, expected_message in error) == (2, True), error
