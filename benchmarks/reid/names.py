"""Whether a person who is named early in a clip is recognized late in it, after a restart."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.clips import Clip
from benchmarks.reid.scoring import match_tracks
from bio_vision.core.arrays import Array
from bio_vision.memory.contents import Contents
from bio_vision.memory.store import Memory
from bio_vision.pipeline import Pipeline

MIN_TIME_IN_VIEW_S = 3.0
ABSENCE_S = 2.0
"""Each run continues for this long after the person has left."""

type PipelineFactory = Callable[[str], Pipeline]
"""Takes the memory's directory."""


def score_names(clip: Clip, make_pipeline: PipelineFactory, directory: Path) -> Counter[str]:
    """Name each person, and run their last third with a new pipeline and only that name.

    Returns:
        `people`, of whom `named` had a track to name, and `recognized` had the name in most of
        their tracked frames. `others` who were tracked in those runs, of whom `misnamed` had it in
        most of theirs, and `ever_misnamed` in any.
    """
    truth = clip.truth[clip.truth[:, 6] == 1].astype(int)
    frames_by_person = {int(key): truth[truth[:, 1] == key, 0] for key in np.unique(truth[:, 1])}
    people = {
        person: frames
        for person, frames in frames_by_person.items()
        if len(frames) >= MIN_TIME_IN_VIEW_S * clip.rate_hz
    }
    contents = _name_people(clip, people, make_pipeline)
    counts = Counter(people=len(people), named=len(contents))
    for person, person_contents in contents.items():
        frames, memory_directory = people[person], directory / f"{clip.name}-{person}"
        with Memory(memory_directory) as memory:
            memory.save(person_contents, "teach")
        end = frames[-1] + 1 + round(ABSENCE_S * clip.rate_hz)
        part = clip.slice_frames(np.s_[frames[2 * len(frames) // 3] : end])
        with make_pipeline(str(memory_directory)) as pipeline:
            matches = match_tracks(part, [pipeline.update(*frame) for frame in part])
        tracked = Counter(key for each in matches for key in each)
        named = Counter(key for each in matches for key, track in each.items() if track.name)
        counts["recognized"] += named[person] > tracked[person] / 2
        # Some clips relabel a person who returns, so only people who share a frame differ.
        for other in set(tracked) - {person}:
            if np.isin(frames_by_person[other], frames).any():
                is_misnamed = named[other] > tracked[other] / 2
                counts.update(others=1, misnamed=is_misnamed, ever_misnamed=named[other] > 0)
    return counts


def _name_people(
    clip: Clip, people: dict[int, Array], make_pipeline: PipelineFactory
) -> dict[int, Contents]:
    """Name each person in the last frame of their first third that has a view of them."""
    contents = {}
    with make_pipeline("") as pipeline:
        for index, frame in enumerate(clip):
            tracks = pipeline.update(*frame)
            table, learner = pipeline.track_table, pipeline.learner
            viewed_ids = table.track_id[table.view_index >= 0]
            (matches,) = match_tracks(clip.slice_frames(np.s_[index : index + 1]), [tracks])
            for person, track in matches.items():
                frames = people.get(person)
                if frames is None or index > frames[len(frames) // 3]:
                    continue
                if track.id in viewed_ids:
                    learner.name_individual(track.id, "owner")
                    contents[person] = learner.contents
                    learner.forget("owner")
    return contents
