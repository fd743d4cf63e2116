"""Named individuals: teaching, recognition after a restart, and their views in the memory."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage.data import astronaut, coffee

from bio_vision import Pipeline
from bio_vision.cameras.mount import Pose
from bio_vision.cli.main import main
from bio_vision.core.errors import InputError
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.settings import GazeSettings
from bio_vision.learning.learner import Learner
from bio_vision.memory.contents import Contents
from bio_vision.memory.example_ids import delete_examples, get_example_id
from bio_vision.memory.examples import Example
from bio_vision.memory.report import format_summary, read_current_contents
from bio_vision.memory.store import Memory
from bio_vision.settings import load_settings
from test.vap.scenes import BLUE, ORANGE, PERSON_SCORES, Scene

FORMAT_1 = Path(__file__).parents[1] / "memory" / "format-1"


class Site(Scene):
    """A scene with a learner, which receives no crops and so mines nothing."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.learner = Learner(self.settings, self.attention.labels, True)
        self.close = self.learner.close

    def walk(self, *objects, start=0, frame_count=20):
        for index in range(start, start + frame_count):
            if individuals := self.learner.poll_update().individuals:
                self.tracker.set_individuals(individuals)
            tracks = self.step(*[(p, 10 + 3 * index, y, PERSON_SCORES) for p, y in objects])
            self.table.crop_index[:] = self.proposals.crop_index[:] = -1
            update = self.learner.update(self.proposals, [], self.table, self.frame_index / 15)
            if update.individuals:
                self.tracker.set_individuals(update.individuals)
        return sorted(tracks, key=lambda track: track.box[1])

    def find_target_id(self, gaze):
        stamp = self.frame_index / 15
        gaze.pose_history.add_pose(Pose(), stamp)
        gaze.update(self.table, stamp, can_move=False)
        return gaze.target_report.track.id if gaze.target_report else None


def make_view(level, name, is_taught=True):
    return Example(np.full((96, 96, 3), level, np.uint8), name, is_user_labeled=is_taught)


def test_name_is_followed_after_a_restart_and_only_on_its_object(tmp_path):
    with closing(Site(memory=str(tmp_path))) as site:
        [orange] = site.walk((ORANGE, 20))
        site.learner.name_individual(orange.id, "owner")

    with closing(Site(memory=str(tmp_path))) as site:
        gaze, target_ids = Gaze(GazeSettings(), site.attention.labels), []
        gaze.follow_individual("owner")
        for index in range(60):
            objects = [(BLUE, 20), (ORANGE, 130)] if index >= 20 else [(BLUE, 20)]
            tracks = site.walk(*objects, start=index, frame_count=1)
            target_ids.append(site.find_target_id(gaze))
    assert set(target_ids[:20]) == {None}
    assert set(target_ids[20:]) - {None} == {tracks[1].id} == {target_ids[-1]}


def test_named_object_keeps_its_label_and_is_recognized_after_a_restart(tmp_path):
    with closing(Site(memory=str(tmp_path))) as site:
        orange, _ = site.walk((ORANGE, 20), (BLUE, 130))
        site.learner.name_individual(orange.id, "Zoë")
        tracks = site.walk((ORANGE, 20), (BLUE, 130), start=20, frame_count=50)
        assert [(each.label, each.name) for each in tracks] == [("person", "Zoë"), ("person", None)]
    views = read_current_contents(tmp_path).individual_views
    assert {view.is_user_labeled for view in views} == {True, False}

    with closing(Site(memory=str(tmp_path), learn=False)) as site:
        assert [each.name for each in site.walk((BLUE, 20))] == [None]
        tracks = site.walk((BLUE, 20), (ORANGE, 130), start=20)
        assert [each.name for each in tracks] == [None, "Zoë"]
        assert len(site.learner.contents.individual_views) == len(views)
        site.learner.forget("zoë")
        tracks = site.walk((BLUE, 20), (ORANGE, 130), start=40, frame_count=1)
        assert [each.name for each in tracks] == [None, None]


def test_invalid_name_or_id_is_refused_with_its_cause():
    site = Site(learn=False)
    [track] = site.walk((ORANGE, 20), frame_count=5)
    for track_id, name, cause in (
        (track.id, "Person", "that of a class"),
        (track.id, "background", "that of a class"),
        (track.id, "12", "a number"),
        (track.id, " ", "blank"),
        (999, "owner", f"no view of track 999; tracks with views: {track.id}"),
    ):
        with pytest.raises(InputError, match=cause):
            site.learner.name_individual(track_id, name)
    assert not site.learner.contents.individual_views


def test_individual_is_taught_from_an_uncropped_photo(tmp_path):
    person, cup = astronaut()[..., ::-1], cv2.resize(coffee()[..., ::-1], (512, 512))
    cv2.imwrite(str(tmp_path / "photo.png"), np.pad(person, ((0, 0), (200, 0), (0, 0)), "edge"))
    (tmp_path / "small.yaml").write_text("detector_area: 168960")
    arguments = "--individual", "--memory", tmp_path / "site", "--config", tmp_path / "small.yaml"
    assert main(list(map(str, ["teach", "pilot", tmp_path / "photo.png", *arguments]))) == 0
    settings = load_settings(tmp_path / "small.yaml", memory=str(tmp_path / "site"), scene_model="")
    with Pipeline(settings) as pipeline:
        tracks = pipeline.update(np.hstack([cup, person[:, ::-1]]), 0)
    assert [(each.label, each.name) for each in tracks if each.name] == [("person", "pilot")]


def test_format_1_memory_takes_an_individual_and_erases_it_permanently(tmp_path):
    directory = shutil.copytree(FORMAT_1, tmp_path / "site")
    with Memory(directory) as memory:
        before = memory.read()
        memory.save(before.add_individual_views([make_view(7, "owner")]), "teach")
    assert json.loads((directory / "memory.json").read_text())["format"] == 2
    after = read_current_contents(directory)
    assert list(map(get_example_id, after.examples)) == list(map(get_example_id, before.examples))
    assert "1  owner (individual)" in format_summary(after)

    def count_stored_views():
        arrays = map(np.load, (directory / "arrays").iterdir())
        return sum(np.array_equal(array, make_view(7, "").crop) for array in arrays)

    assert main(["memory", "forget", str(directory), "--class", "owner"]) == 0
    assert count_stored_views() == 1
    assert main(["memory", "forget", str(directory), "--class", "owner", "--erase"]) == 0
    assert count_stored_views() == 0
    assert len(read_current_contents(directory).examples) == len(before.examples)


def test_individual_ends_with_its_last_taught_view():
    taught, collected = make_view(1, "owner"), make_view(2, "owner", is_taught=False)
    contents = Contents(individual_views=(taught, collected))
    assert delete_examples(contents, [get_example_id(collected)]).individual_views == (taught,)
    assert not delete_examples(contents, [get_example_id(taught)]).individual_views
    renamed = contents.add_individual_views([make_view(1, "guest")])
    assert [view.label for view in renamed.individual_views] == ["guest"]
