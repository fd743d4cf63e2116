"""The shipped weights, on 100 objects of each test split. The bounds allow for sampling error."""

import json

import cv2
import pytest

from bio_vision.asm3d.model.weights import SHIPPED_WEIGHTS_DIRECTORY


@pytest.mark.parametrize(
    ("task", "min_accuracy", "max_views"),
    [
        ("--dataset mnist --policy paper", 0.96, 13),
        ("--dataset rgb-mnist --policy paper", 0.95, 10),
        ("--dataset quickdraw --policy paper", 0.86, 11),
        ("--dataset mnist", 0.96, 3.5),
        ("--dataset rgb-mnist --position-error 3 --distance-error 0.1", 0.95, 4),
        ("--dataset quickdraw", 0.86, 4.5),
        ("--dataset mnist --faces 6", 0.92, 3.6),
        ("--dataset defects", 0.92, 4),
        ("--dataset defects --shape cylinder", 0.92, 4),
    ],
)
def test_accuracy_view_count_and_false_positive_rate(
    run_asm3d, data, task, min_accuracy, max_views
):
    result = json.loads(run_asm3d("evaluate", "--data", data, "--count", 100, *task.split())[1])
    assert result["accuracy"] >= min_accuracy
    assert result["views"] <= max_views
    assert result["right_face"] >= 0.92
    assert result["false_finds"] <= 0.07
    assert {"threshold", "patience", "give_up"} <= result.keys()


def test_search_writes_a_plot(run_asm3d, data, tmp_path):
    arguments = ["search", "--data", data, "--output", tmp_path / "search.png"]
    assert json.loads(run_asm3d(*arguments, "--empty")[1])["found"] is None
    assert json.loads(run_asm3d(*arguments)[1])["found"] == "7"
    assert cv2.imread(str(tmp_path / "search.png")).std() > 10
    assert "search.mp4" in run_asm3d(*arguments, "--output", tmp_path / "search.mp4")[2]


@pytest.mark.parametrize(
    ("weights", "expected_message"),
    [
        (SHIPPED_WEIGHTS_DIRECTORY / "quickdraw-paper.safetensors", "trained on quickdraw"),
        (SHIPPED_WEIGHTS_DIRECTORY / "mnist-saccade.safetensors", "--policy saccade"),
        (SHIPPED_WEIGHTS_DIRECTORY / "mnist-saccade-6.safetensors", "faces 6"),
        (SHIPPED_WEIGHTS_DIRECTORY / "missing.safetensors", "no file"),
        (__file__, "does not contain"),
    ],
)
def test_mismatched_weights_are_rejected_with_the_cause(run_asm3d, data, weights, expected_message):
    status, stdout, error = run_asm3d(
        "evaluate", "--data", data, "--policy=paper", "--weights", weights
    )
    assert (status, stdout, expected_message in error) == (2, "", True), error
