import json
import shutil

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.parts.parameters import load_part_parameters
from bio_vision.asm3d.parts.searcher import PartSearcher, PartSet
from bio_vision.asm3d.parts.simulation import read_teaching_examples
from bio_vision.asm3d.parts.where import ViewHistory, make_learned_policy
from bio_vision.cameras.photos import read_photo
from bio_vision.core.errors import InputError
from bio_vision.memory.examples import Example
from bio_vision.sim.recorded_views import Episode, load_recorded_objects
from test.asm3d.recorded import write_recorded_views


@pytest.fixture(scope="module")
def objects(recorded_views):
    return load_recorded_objects(recorded_views)


@pytest.fixture(scope="module")
def parts(objects):
    """All but the last object."""
    return PartSet(read_teaching_examples(objects[:3]))


def run_search(parts, target, start_index=0):
    episode = Episode(0, target, start_index)
    searcher, goal_rad = PartSearcher(parts), episode.start_rad
    while goal_rad is not None:
        decision = searcher.update(read_photo(episode.find_view_path(goal_rad)), goal_rad)
        goal_rad = decision.goal_rad
    answer = parts.classes[decision.probabilities.argmax()] if decision.is_found else None
    return answer, decision.view_count


def test_parts_that_differ_in_one_side_are_told_apart_from_the_opposite_side(parts, objects):
    for target in objects[:2]:
        answer, view_count = run_search(parts, target, start_index=2)
        assert answer == target.name
        assert view_count > 1


def test_untaught_part_and_empty_table_are_not_found(parts, objects):
    assert run_search(parts, objects[3])[0] is None
    decision = PartSearcher(parts).update(np.full((75, 100, 3), 90, np.uint8), np.zeros(2))
    assert decision.probabilities[-1] > 0.9


@pytest.mark.parametrize("background", [(255, 255, 255), (60, 170, 60)])
def test_part_is_found_on_another_background(parts, tmp_path, background):
    target = load_recorded_objects(write_recorded_views(tmp_path, background))[2]
    assert run_search(parts, target)[0] == target.name


def test_new_part_needs_only_its_photos(objects):
    examples = read_teaching_examples(objects[2:])
    parts = PartSet(examples[:5])
    assert [run_search(parts, target)[0] for target in objects[2:]] == ["block c", None]
    parts.set_examples(examples)
    assert run_search(parts, objects[3])[0] == "block d"


def test_mined_examples_and_background_are_no_parts():
    crop = np.zeros((96, 96, 3), np.uint8)
    with pytest.raises(InputError, match="no part has been taught"):
        PartSet([Example(crop, "person"), Example(crop, "", is_user_labeled=True)])


@pytest.mark.parametrize("limits", [NO_LIMITS, JointLimits((-60, 100), (30, 30))])
def test_policy_chooses_new_views_within_the_limits(limits):
    policy = make_learned_policy(load_part_parameters().where)
    poses_rad = np.radians([[[0.0, 30]]])
    for view_count in range(1, 5):
        zeros = np.zeros((1, view_count))
        goal_rad = policy(ViewHistory(poses_rad, zeros, zeros, np.full((1, 2), 0.5)), limits)
        poses_rad = np.append(poses_rad, goal_rad[:, None], 1)
    assert limits.clip_pose(poses_rad) == pytest.approx(poses_rad)
    assert len(np.unique(np.degrees(poses_rad[0]).round() % 360, axis=0)) == 5


def test_camera_reaches_the_nearest_view_but_no_teaching_view(objects):
    episode = Episode(0, objects[0], start_index=1)  # At azimuth 90, which the joint does not tell.
    assert episode.start_rad.tolist() == [0, 0]
    assert episode.find_view_path(np.radians([90, 22])).name == "e24_a190.jpg"
    assert episode.find_view_path(np.radians([-450, 90])).name.startswith("e24")


def test_evaluate_prints_accuracy_and_false_finds(run_asm3d, recorded_views):
    status, output, _ = run_asm3d("evaluate", "--views", recorded_views, "--seed", 1)
    metrics = json.loads(output)
    assert (status, metrics["objects"], metrics["searches"]) == (0, 4, 100)
    assert metrics["accuracy"] >= 0.95
    assert 1 <= metrics["views"] < 5
    assert metrics["false_finds"] <= 0.5  # Either twin may pass for the other.


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--policy", "oracle"), "must be saccade, information, random or sweep"),
        (("--faces", 6), "--faces does not apply"),
        (("--azimuth-limits", 90, -90), "minimum 90 exceeds"),
    ],
)
def test_bad_option_names_the_cause(run_asm3d, recorded_views, options, cause):
    status, _, error = run_asm3d("evaluate", "--views", recorded_views, *options)
    assert status == 2
    assert cause in error


def test_bad_directory_names_the_cause(run_asm3d, recorded_views, tmp_path):
    assert "cannot read" in run_asm3d("evaluate", "--views", tmp_path / "none")[2]
    assert "has no views" in run_asm3d("evaluate", "--views", tmp_path)[2]
    (tmp_path / "bolt").mkdir()
    view = shutil.copy(recorded_views / "block a" / "e00_a000.jpg", tmp_path / "bolt")
    assert "no view that teaches it" in run_asm3d("evaluate", "--views", tmp_path)[2]
    shutil.copy(view, tmp_path / "bolt" / "side.jpg")
    assert "side.jpg is not named" in run_asm3d("evaluate", "--views", tmp_path)[2]


def test_environment_rewards_the_name_or_not_found(recorded_views):
    environment = gymnasium.make(
        "bio_vision.asm3d.environment:PartSearch-v0", views=recorded_views, untaught=("block b",)
    )
    check_env(environment.unwrapped, skip_render_check=True)
    labels = set()
    for seed in range(20):
        observation, info = environment.reset(seed=seed)
        assert observation["pose"][0] == 0
        moved, reward, is_terminated, *_ = environment.step((3, 3))
        assert (reward, is_terminated) == (0, False)
        assert (moved["view"] != observation["view"]).any()
        assert environment.step((0, info["label"]))[1:3] == (1, True)
        labels.add(info["label"])
    assert labels == {0, 1, 2, 4}
