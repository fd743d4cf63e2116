"""Whether a follow by id stays on the right person, for each labelled person of a clip."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.clips import Clip
from bio_vision.cameras.mount import Pose
from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_iou
from bio_vision.core.records import Labels, Track, TrackTable
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.settings import GazeSettings
from bio_vision.pipeline import Pipeline

MATCH_IOU = 0.5
REQUEST_HOLD_S = 0.5
"""A track is requested once it has been on the person this long. Hidden people are labelled too,
so an overlap of a few frames is often with the track of the person in front.
"""


def make_round_trip(clip: Clip, start_s: float, end_s: float) -> Clip:
    """Play an interval forward and then backward, so that people who leave come back."""
    forward = clip.slice_frames(np.s_[round(start_s * clip.rate_hz) : round(end_s * clip.rate_hz)])
    backward = forward.slice_frames(np.s_[-2::-1])
    backward.truth[:, 0] += len(forward.images)
    truth = np.vstack([forward.truth, backward.truth])
    return replace(forward, images=forward.images + backward.images, truth=truth)


def record_tables(clip: Clip, pipeline: Pipeline) -> list[TrackTable]:
    """Without a mount the gaze does not affect the tracks, so one run serves every person."""
    tables = []
    for image, stamp in clip:
        pipeline.update(image, stamp)
        tables.append(pipeline.track_table)
    return tables


def follow_person(
    clip: Clip, tables: Sequence[TrackTable], labels: Labels, person_id: int, hold_s: float
) -> dict[str, int]:
    """Request a track that is on the person for `hold_s`, and score each frame to the clip's end.

    Returns:
        Frame counts. `right`: the target overlaps the person by MATCH_IOU. `wrong`: it does not,
        and overlaps another person by that much. `misplaced`: it overlaps nobody. `lost`: there is
        no target while the person is labelled. `ends_right` is 1 if the person's last frame is
        `right`. The result is empty if there is no such track.
    """
    gaze, counts = Gaze(GazeSettings(), labels), Counter[str]()
    recent_ids = deque[int | None](maxlen=1 + round(hold_s * clip.rate_hz))
    for index, table in enumerate(tables):
        truth = clip.truth[(clip.truth[:, 0] == index) & (clip.truth[:, 6] > 0)]
        boxes, is_person = clip_boxes(truth[:, 2:6], clip.size), truth[:, 1] == person_id
        if not gaze.request.is_strict:
            recent_ids.append(track_id := _find_track(table.to_tracks(labels), boxes, is_person))
            if track_id is None or recent_ids.count(track_id) < recent_ids.maxlen:
                continue
            gaze.follow_track(track_id)
        gaze.pose_history.add_pose(Pose(), index / clip.rate_hz)
        gaze.update(table, index / clip.rate_hz, can_move=False)
        if gaze.target_report is None:
            outcome = "lost"
        elif (is_match := _compute_overlaps(gaze.target_report.track, boxes) >= MATCH_IOU).any():
            outcome = "right" if is_match[is_person].any() else "wrong"
        else:
            outcome = "misplaced"
        if is_person.any():
            counts["ends_right"] = int(outcome == "right")
        if is_person.any() or outcome != "lost":
            counts.update((outcome, "frames"))
    return dict(counts)


def _find_track(tracks: list[Track], boxes: Array, is_person: Array) -> int | None:
    """Return the measured track that overlaps the person most, and no other person as much."""
    overlap_by_id = {}
    for track in tracks if is_person.any() else ():
        overlaps = _compute_overlaps(track, boxes)
        if track.seen and overlaps.max() >= MATCH_IOU and is_person[overlaps.argmax()]:
            overlap_by_id[track.id] = overlaps.max()
    return max(overlap_by_id, key=overlap_by_id.get, default=None)


def _compute_overlaps(track: Track, boxes: Array) -> Array:
    left, top, width, height = track.box
    return compute_iou(np.array([[left, top, left + width, top + height]]), boxes)[0]
