"""The records that the stages exchange.

Every field is an array with one row for each box, unless it is marked `PER_FRAME`. Boxes are
left, top, right, bottom, in the image's pixels.
"""

from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.boxes import clip_boxes

PER_FRAME = {"per_frame": True}
CROP_SIZE = 96
MAX_LIVE_CROP_COUNT = 1
"""More crops in one frame would delay a live camera's tracks."""
GLANCE_SIZE = 224
APPEARANCE_LENGTH = 3 * 5 * 3 * 3
MAX_NAME_LENGTH = 64
UNKNOWN = -1
_NO_VIEWS = np.zeros((0, CROP_SIZE, CROP_SIZE, 3), np.uint8)
_NO_EMBEDDINGS = np.zeros((0, 0), np.float32)

type Labels = tuple[str, ...]
"""Class names, in the order of the columns of every score array."""


class ProposalSource(IntEnum):
    DETECTOR = 0
    OPTICAL_FLOW = 1
    MOTION = 2
    SACCADE = 3


def _describe_column(dtype: DTypeLike, fill: float | str = 0, shape: tuple[int, ...] = ()) -> dict:
    """The metadata of a field with a row for each box. `fill` carries no information."""
    return {"dtype": dtype, "fill": fill, "shape": shape}


def _build_columns(kind: type, row_count: int, values: dict[str, ArrayLike]) -> dict[str, Array]:
    columns = {}
    for name, column in _COLUMNS[kind].items():
        array = np.empty((row_count, *column["shape"]), column["dtype"])
        array[...] = values.pop(name, column["fill"])
        columns[name] = array
    return columns


@dataclass(frozen=True)
class Observations:
    """One frame's boxes: proposals, then detections, then recognitions, as they are scored."""

    boxes: Floats
    scores: Floats
    """Probability of each class. The remainder to 1 is background; zeros are no evidence."""
    bottom_up_scores: Floats
    """`scores` before the ITC applied context."""
    source: Array = field(metadata=_describe_column(np.int8, ProposalSource.DETECTOR))
    track_id: Array = field(metadata=_describe_column(np.int64))
    """The track that the box was propagated from or searched for, or that a blob covers, or 0."""
    flow_confidence: Floats = field(metadata=_describe_column(np.float32))
    is_model_match: Array = field(metadata=_describe_column(np.bool_))
    """For a propagated track: whether the object's own appearance model matched at the box."""
    detectability: Floats = field(metadata=_describe_column(np.float32))
    """For a propagated track: the probability that this frame's detections include it."""
    error_px: Floats = field(metadata=_describe_column(np.float32))
    """For a detection: the standard error of its edges from input resolution and latency."""
    foreground_ratio: Floats = field(metadata=_describe_column(np.float32, UNKNOWN))
    """The fraction of the box that differs from the background model."""
    appearance: Floats = field(metadata=_describe_column(np.float32, 0, (APPEARANCE_LENGTH,)))
    crop_index: Array = field(metadata=_describe_column(np.int32, UNKNOWN))
    """Index of the box's crop among the frame's crops."""
    view_index: Array = field(metadata=_describe_column(np.int32, UNKNOWN))
    """For a detection: its index in `views` and `embeddings`."""
    natural_probability: Floats = field(metadata=_describe_column(np.float32, 0.5))
    """The gist's probability that the object is natural and not man-made."""
    svm_class: Array = field(metadata=_describe_column(np.int32, UNKNOWN))
    svm_margin: Floats = field(metadata=_describe_column(np.float32))
    svm_distance: Floats = field(metadata=_describe_column(np.float32))
    """Mahalanobis distance from the crop to the nearest class, where 1 is typical."""
    site_class: Array = field(metadata=_describe_column(np.int32, UNKNOWN))
    site_score: Floats = field(metadata=_describe_column(np.float32))
    """From 0 to 1: how well the crop matches this site's examples of `site_class`."""
    site_confidence: Floats = field(metadata=_describe_column(np.float32))
    """From 0 to 1: how well the crop matches a class with many examples from this site."""
    image_size: Array = field(metadata=PER_FRAME)
    """Width and height."""
    camera_motion: Floats = field(metadata=PER_FRAME)
    """The homography from the previous keyframe to this frame."""
    default_detectability: Floats = field(metadata=PER_FRAME)
    """A scalar: `detectability` of the tracks that have no propagated row."""
    is_keyframe: Floats = field(metadata=PER_FRAME)
    """A scalar. At 0 the rows are only tracks, moved since the last keyframe by optical flow."""
    views: Image = field(metadata=PER_FRAME, default_factory=lambda: _NO_VIEWS)
    """A few detections' boxes, without a margin, each stretched to CROP_SIZE square."""
    embeddings: Floats = field(metadata=PER_FRAME, default_factory=lambda: _NO_EMBEDDINGS)
    """A unit row for each view."""

    @classmethod
    def from_boxes(
        cls, boxes: Array, scores: Array, image_size: tuple[int, int], **values: ArrayLike
    ) -> Self:
        """A detector's output for a whole frame, unless `values` sets other fields."""
        columns = _build_columns(cls, len(boxes), values)
        values = {
            "camera_motion": np.eye(3),
            "default_detectability": 1,
            "is_keyframe": 1,
            **values,
        }
        values |= {"boxes": boxes, "scores": scores, "bottom_up_scores": scores}
        arrays = {name: np.array(value, np.float32) for name, value in values.items()}
        return cls(**columns, **arrays, image_size=np.array(image_size, np.int64))


@dataclass(frozen=True)
class AttentionOutput:
    """All that later stages need from a frame's image."""

    proposals: Observations
    crops: Image
    """Count x CROP_SIZE x CROP_SIZE x 3. Often empty."""
    glance: Image | None
    """The whole view, GLANCE_SIZE square, on the rare frames when the scene may have changed."""


@dataclass(frozen=True)
class Track:
    """A labelled object. `box` is left, top, width, height in pixels."""

    id: int
    label: str
    score: float
    box: tuple[float, float, float, float]
    velocity: tuple[float, float] = (0.0, 0.0)
    """Pixels a second to the right and down, excluding the camera's motion."""
    seen: bool = True
    """False where the box is only predicted in this frame."""
    name: str | None = None
    """The taught individual that this object was recognized as, if any."""


@dataclass(frozen=True)
class TrackTable:
    """All open object files after a frame, tentative and lost ones included."""

    scores: Floats
    """The class decision with context, scaled so that its maximum is the existence probability."""
    bottom_up_scores: Floats
    """The class decision without context."""
    track_id: Array = field(metadata=_describe_column(np.int64))
    boxes: Floats = field(metadata=_describe_column(np.float32, 0, (4,)))
    """These may extend past the image."""
    position_std: Floats = field(metadata=_describe_column(np.float32))
    """The standard error of a box's center and size, relative to its mean side."""
    is_confirmed: Array = field(metadata=_describe_column(np.bool_))
    """Whether the existence probability reaches `report_score`, so that the track is published."""
    is_active: Array = field(metadata=_describe_column(np.bool_))
    """Whether attention is to propagate the box. The others await a detection."""
    velocity: Floats = field(metadata=_describe_column(np.float32, 0, (2,)))
    """Pixels a second, excluding the camera's motion."""
    has_velocity: Array = field(metadata=_describe_column(np.bool_))
    """Whether the track has been confirmed, and measured long enough to predict its motion."""
    growth_rate: Floats = field(metadata=_describe_column(np.float32))
    """Relative change of size a second."""
    time_since_update_s: Floats = field(metadata=_describe_column(np.float32))
    has_moved: Array = field(metadata=_describe_column(np.bool_))
    detector_score: Floats = field(metadata=_describe_column(np.float32))
    """The score of the track's class from detector observations alone."""
    detection_priority: Floats = field(metadata=_describe_column(np.float32))
    """The expected loss a second that a detector call on this track would remove."""
    needs_roi_detection: Array = field(metadata=_describe_column(np.bool_))
    """The object moves, and the detector has not classified it at the usual scales."""
    crop_index: Array = field(metadata=_describe_column(np.int32, UNKNOWN))
    """Index of the object's crop among this frame's crops."""
    view_index: Array = field(metadata=_describe_column(np.int32, UNKNOWN))
    """Index of this frame's view of the object."""
    view_quality: Floats = field(metadata=_describe_column(np.float32))
    """From 0 to 1: how much of the object that view shows."""
    view_priority: Floats = field(metadata=_describe_column(np.float32, 1))
    """From 0 to 1: how much re-identification needs a view of the object's next detection."""
    provisional_id: Array = field(metadata=_describe_column(np.int64))
    """The first id of a new track that has taken an earlier one's, until that is settled, or 0."""
    name: Array = field(metadata=_describe_column(f"U{MAX_NAME_LENGTH}", ""))
    """The taught individual that the object was recognized as, or empty."""
    image_size: Array = field(metadata=PER_FRAME)
    """Width and height."""

    @classmethod
    def from_columns(
        cls, scores: Array, image_size: tuple[int, int] = (0, 0), **values: ArrayLike
    ) -> Self:
        columns = _build_columns(cls, len(scores), values)
        values = {"scores": scores, "bottom_up_scores": scores, **values}
        arrays = {name: np.array(value, np.float32) for name, value in values.items()}
        return cls(**columns, **arrays, image_size=np.array(image_size, np.int64))

    @classmethod
    def empty(cls, class_count: int) -> Self:
        return cls.from_columns(np.zeros((0, class_count)))

    def to_tracks(self, labels: Labels) -> list[Track]:
        """The confirmed rows, with boxes clipped to the image."""
        boxes, tracks = clip_boxes(self.boxes, self.image_size).tolist(), []
        for row in np.flatnonzero(self.is_confirmed).tolist():
            (left, top, right, bottom), column = boxes[row], self.scores[row].argmax()
            track = Track(
                id=int(self.track_id[row]),
                label=labels[column],
                score=float(self.scores[row, column]),
                box=(left, top, right - left, bottom - top),
                velocity=tuple(self.velocity[row].tolist()),
                seen=not self.time_since_update_s[row],
                name=str(self.name[row]) or None,
            )
            tracks.append(track)
        return tracks


_COLUMNS: dict[type, dict[str, Any]] = {
    kind: {each.name: each.metadata for each in fields(kind) if "dtype" in each.metadata}
    for kind in (Observations, TrackTable)
}
_ROW_FIELDS = {
    kind: [each.name for each in fields(kind) if "per_frame" not in each.metadata]
    for kind in (Observations, TrackTable)
}


def select_rows[Record: (Observations, TrackTable)](record: Record, index: Array | slice) -> Record:
    names = _ROW_FIELDS[type(record)]
    return replace(record, **{name: getattr(record, name)[index] for name in names})


def concatenate_rows[Record: (Observations, TrackTable)](first: Record, *others: Record) -> Record:
    """The rows of all records, with the per-frame fields of `first`."""
    if not others:
        return first
    parts = (first, *others)
    names = _ROW_FIELDS[type(first)]
    return replace(first, **{n: np.concatenate([getattr(p, n) for p in parts]) for n in names})
