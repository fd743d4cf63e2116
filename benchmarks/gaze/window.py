"""How long the virtual mount keeps a chosen person in view, on real footage."""

from collections.abc import Iterator

import numpy as np

from benchmarks.clips import Clip
from bio_vision.cameras.mount import Pose
from bio_vision.cameras.source import Frame, Source
from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_centers, compute_iou
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.loop import watch
from bio_vision.gaze.settings import GazeSettings
from bio_vision.mounts.settings import MountSettings
from bio_vision.mounts.virtual import VirtualMount
from bio_vision.pipeline import Pipeline

MIN_SELECTION_IOU = 0.3


class ClipSource(Source):
    def __init__(self, clip: Clip) -> None:
        self._clip, self.name, self.rate_hz = clip, clip.name, clip.rate_hz

    def __iter__(self) -> Iterator[Frame]:
        return (Frame(*frame) for frame in self._clip)


def list_person_ids(clip: Clip) -> list[int]:
    return np.unique(clip.truth[clip.truth[:, 6] > 0, 1]).astype(int).tolist()


def follow_person(clip: Clip, person_id: int, pipeline: Pipeline) -> dict[str, float]:
    """Start with the window on the person, and follow the first track that overlaps them.

    The ground truth is otherwise used only for scoring. A person is in view while the center of
    their box is.
    """
    rows = clip.truth[(clip.truth[:, 1] == person_id) & (clip.truth[:, 6] > 0)]
    first, last = int(rows[:, 0].min()), int(rows[:, 0].max())
    boxes = {int(row[0]) - first: clip_boxes(row[2:6], clip.size) for row in rows}
    camera = make_centered_mount(
        clip.slice_frames(np.s_[first : last + 1]), compute_centers(boxes[0])
    )
    gaze = Gaze(GazeSettings(), pipeline.labels)
    frames = watch(camera, pipeline, gaze)
    is_selected, initial_window, in_view, in_fixed_view = False, None, [], []
    for index in range(last + 1 - first):
        if is_selected:
            next(frames)
        else:
            tracks = pipeline.update(*next(iter(camera)))
        if index not in boxes:
            continue
        box, window = boxes[index], camera.window
        initial_window = window if initial_window is None else initial_window
        in_view.append(_contains_center(window, box))
        in_fixed_view.append(_contains_center(initial_window, box))
        if not is_selected and tracks:
            track_boxes = np.array([track.box for track in tracks])
            track_boxes[:, 2:] += track_boxes[:, :2]
            iou = compute_iou(track_boxes + np.tile(window[:2], 2), box[None])[:, 0]
            if is_selected := iou.max() >= MIN_SELECTION_IOU:
                gaze.follow_track(tracks[iou.argmax()].id)
    return {
        "frames": len(in_view),
        "in_view": float(np.mean(in_view)),
        "in_fixed_view": float(np.mean(in_fixed_view)),
    }


def make_centered_mount(clip: Clip, point: Array) -> VirtualMount:
    defaults = MountSettings()
    camera = VirtualMount(ClipSource(clip), 0.5, clip.size[0], np.radians(defaults.field_of_view))
    right, down = (point - np.array(clip.size) / 2) / camera.focal_px
    camera.move(Pose(-right, down), 0)
    return camera


def _contains_center(window: Array, box: Array) -> bool:
    return bool(
        (window[:2] <= compute_centers(box)).all() and (compute_centers(box) <= window[2:]).all()
    )
