"""Measures of identity: ids across blackouts, and ids that move to another object."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.clips import Clip
from bio_vision.core.boxes import clip_boxes, compute_centers, compute_iou, compute_mean_sides
from bio_vision.core.records import Track
from bio_vision.vap.tracker.association import solve_assignment

MATCH_IOU = 0.5
PERIOD_S, BLACKOUT_S = 6.0, 2.0
SIDE_S = 1.0
"""An object counts if it is tracked within this time before a blackout, and after it."""
MIN_MOVED_DISTANCE = 0.5
"""An object moves if its labelled center strays this many of its mean sides during the clip."""

type TracksByObject = dict[int, Track]


def match_tracks(clip: Clip, frames: Sequence[Sequence[Track]]) -> list[TracksByObject]:
    """For each frame, the track on each labelled object."""
    matches = []
    for index, tracks in enumerate(frames):
        truth = clip.truth[(clip.truth[:, 0] == index) & (clip.truth[:, 6] == 1)]
        boxes = np.array([track.box for track in tracks]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        iou = compute_iou(clip_boxes(truth[:, 2:6], clip.size), boxes)
        pairs = solve_assignment(iou * (iou >= MATCH_IOU))
        matches.append({int(truth[row, 1]): tracks[column] for row, column in pairs})
    return matches


def black_out(clip: Clip, first_s: float) -> Clip:
    """Blacken BLACKOUT_S of every PERIOD_S, from `first_s`."""
    black = np.zeros_like(clip.images[0])
    images = [
        black if stamp >= first_s and (stamp - first_s) % PERIOD_S < BLACKOUT_S else image
        for image, stamp in clip
    ]
    return replace(clip, images=images)


def score_blackouts(clip: Clip, matches: list[TracksByObject], first_s: float) -> Counter[str]:
    """Count the moving objects by their commonest id on each side of each blackout.

    `kept`: the ids are equal. `taken`: the later id was last on another object. `new`: neither.
    """
    stamps, counts = np.arange(len(matches)) / clip.rate_hz, Counter[str]()
    moving_ids = _find_moving_objects(clip)

    def find_ids(start_s: float) -> dict[int, int]:
        ids = defaultdict[int, Counter[int]](Counter)
        for index in np.flatnonzero((stamps >= start_s) & (stamps < start_s + SIDE_S)):
            for object_id, track in matches[index].items():
                ids[object_id][track.id] += 1
        return {object_id: each.most_common(1)[0][0] for object_id, each in ids.items()}

    for start_s in np.arange(first_s, stamps[-1], PERIOD_S):
        before, after = find_ids(start_s - SIDE_S), find_ids(start_s + BLACKOUT_S)
        earlier = matches[: np.searchsorted(stamps, start_s)]
        owners = {track.id: object_id for each in earlier for object_id, track in each.items()}
        for object_id in moving_ids & set(before) & set(after):
            is_taken = owners.get(after[object_id], object_id) != object_id
            is_kept = before[object_id] == after[object_id]
            counts.update(("objects", "kept" if is_kept else "taken" if is_taken else "new"))
    return counts


def score_transfers(clip: Clip, matches: list[TracksByObject]) -> Counter[str]:
    """Count the matched `boxes`, and those `transferred`: not on their id's commonest object.

    Some clips relabel a person after an occlusion, so only objects that share a frame differ.
    """
    objects_by_id = defaultdict[int, Counter[int]](Counter)
    for frame_matches in matches:
        for object_id, track in frame_matches.items():
            objects_by_id[track.id][object_id] += 1
    frames_by_object = defaultdict[int, set[int]](set)
    for frame, object_id in clip.truth[:, :2].astype(int).tolist():
        frames_by_object[object_id].add(frame)
    counts = Counter[str]()
    for objects in objects_by_id.values():
        (owner, _), *others = objects.most_common()
        counts["boxes"] += objects.total()
        counts["transferred"] += sum(
            count for other, count in others if frames_by_object[other] & frames_by_object[owner]
        )
    return counts


def _find_moving_objects(clip: Clip) -> set[int]:
    moving_ids = set()
    for object_id in np.unique(clip.truth[:, 1]):
        boxes = clip.truth[clip.truth[:, 1] == object_id, 2:6]
        distance = np.linalg.norm(np.ptp(compute_centers(boxes), axis=0))
        if distance > MIN_MOVED_DISTANCE * compute_mean_sides(boxes).mean():
            moving_ids.add(int(object_id))
    return moving_ids
