"""Conversions between core records and vision_msgs."""

from collections.abc import Iterable, Sequence

import numpy as np
from std_msgs.msg import Header
from vision_msgs.msg import (
    Classification,
    Detection2D,
    Detection2DArray,
    LabelInfo,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
    VisionClass,
)

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.boxes import clip_boxes
from bio_vision.core.labels import find_class_index
from bio_vision.core.limits import check_object_count
from bio_vision.core.records import Labels, Observations, Track, TrackTable

UNLABELED_CLASS_ID = 65535
"""The class id that LabelInfo reserves for unlabeled data."""
MAX_HYPOTHESIS_COUNT = 3
"""Hypotheses per detection. The limit exists because each is slow to construct."""
MAX_COORDINATE_PX = 1e6
NAME_PREFIX = "name:"
"""Marks the last hypothesis of a track that was recognized as a taught individual."""


def observations_to_msg(
    observations: Observations, labels: Labels, header: Header
) -> Detection2DArray:
    return _boxes_to_msg(
        observations.boxes, observations.scores, observations.track_id, labels, header
    )


def tracks_to_msg(tracks: TrackTable, labels: Labels, header: Header) -> Detection2DArray:
    is_confirmed = tracks.is_confirmed
    boxes = clip_boxes(tracks.boxes[is_confirmed], tracks.image_size)
    scores, names = tracks.scores[is_confirmed], tracks.name[is_confirmed]
    message = _boxes_to_msg(boxes, scores, tracks.track_id[is_confirmed], labels, header)
    for row in np.flatnonzero(names):
        score = float(scores[row].max())
        hypothesis = ObjectHypothesis(class_id=f"{NAME_PREFIX}{names[row]}", score=score)
        message.detections[row].results.append(ObjectHypothesisWithPose(hypothesis=hypothesis))
    return message


def regions_to_msg(regions: Array, header: Header) -> Detection2DArray:
    """Converts (N, 4) xyxy boxes that have no class or id."""
    no_scores = np.zeros((len(regions), 0), np.float32)
    return _boxes_to_msg(regions.astype(np.float32), no_scores, np.zeros(len(regions)), (), header)


def msg_to_regions(message: Detection2DArray) -> Floats:
    """The inverse of `regions_to_msg`."""
    return _get_axis_aligned_boxes(message)


def build_motion_matrix(tracks: TrackTable) -> Floats:
    """Returns (N, 4) per confirmed track: id, x and y velocity, and 1 if measured in this frame."""
    columns = tracks.track_id, tracks.velocity, tracks.time_since_update_s == 0
    return np.column_stack(columns)[tracks.is_confirmed]


def msg_to_tracks(message: Detection2DArray) -> list[Track]:
    tracks = []
    for detection in message.detections:
        hypothesis = detection.results[0].hypothesis
        center = detection.bbox.center.position
        width, height = detection.bbox.size_x, detection.bbox.size_y
        box = center.x - width / 2, center.y - height / 2, width, height
        last_class_id = detection.results[-1].hypothesis.class_id
        is_named = len(detection.results) > 1 and last_class_id.startswith(NAME_PREFIX)
        name = last_class_id.removeprefix(NAME_PREFIX) if is_named else None
        tracks.append(
            Track(int(detection.id), hypothesis.class_id, hypothesis.score, box, name=name)
        )
    return tracks


def msg_to_observations(
    message: Detection2DArray, labels: Labels, image_size: tuple[int, int]
) -> Observations:
    """Converts external detections. `class_id` is a class name or an index into `labels`."""
    check_object_count(len(message.detections))
    columns = {str(column): column for column in range(len(labels))}
    names = {
        result.hypothesis.class_id
        for detection in message.detections
        for result in detection.results
    }
    indices = {name: find_class_index(name, labels) for name in names}
    columns |= {name: index for name, index in indices.items() if index is not None}
    boxes = _get_axis_aligned_boxes(message)
    scores = np.zeros((len(boxes), len(labels)))
    for row, detection in enumerate(message.detections):
        for result in detection.results:
            if result.hypothesis.class_id in columns:
                scores[row, columns[result.hypothesis.class_id]] = result.hypothesis.score
    scores = np.nan_to_num(scores).clip(0, 1)
    scores /= np.maximum(scores.sum(1, keepdims=True), 1)
    is_valid = (boxes[:, 2:] > boxes[:, :2]).all(1)
    return Observations.from_boxes(boxes[is_valid], scores[is_valid], image_size)


def classification_to_msg(scores: Floats, names: Sequence[str], header: Header) -> Classification:
    return Classification(header=header, results=list(_iter_top_hypotheses(scores, names)))


def labels_to_msg(labels: Labels) -> LabelInfo:
    classes = [VisionClass(class_id=i, class_name=name) for i, name in enumerate(labels)]
    return LabelInfo(class_map=classes)


def msg_to_labels(message: LabelInfo) -> Labels:
    names = {entry.class_id: entry.class_name for entry in message.class_map}
    names.pop(UNLABELED_CLASS_ID, None)
    return tuple(names.get(i, str(i)) for i in range(max(names, default=-1) + 1))


def _iter_top_hypotheses(scores: Floats, names: Sequence[str]) -> Iterable[ObjectHypothesis]:
    for column in np.argsort(-scores, kind="stable")[:MAX_HYPOTHESIS_COUNT].tolist():
        if scores[column] > 0:
            yield ObjectHypothesis(class_id=names[column], score=float(scores[column]))


def _boxes_to_msg(
    boxes: Floats, scores: Floats, ids: Array, labels: Labels, header: Header
) -> Detection2DArray:
    detections = []
    for (left, top, right, bottom), row, track_id in zip(boxes.tolist(), scores, ids, strict=True):
        results = [
            ObjectHypothesisWithPose(hypothesis=hypothesis)
            for hypothesis in _iter_top_hypotheses(row, labels)
        ]
        detection = Detection2D(header=header, results=results, id=str(int(track_id) or ""))
        center = detection.bbox.center.position
        center.x, center.y = (left + right) / 2, (top + bottom) / 2
        detection.bbox.size_x, detection.bbox.size_y = right - left, bottom - top
        detections.append(detection)
    return Detection2DArray(header=header, detections=detections)


def _get_axis_aligned_boxes(message: Detection2DArray) -> Floats:
    """Returns the xyxy bounds of each rotated box. An invalid box becomes all zeros."""
    boxes = [detection.bbox for detection in message.detections]
    rows = [
        (box.center.position.x, box.center.position.y, box.size_x, box.size_y, box.center.theta)
        for box in boxes
    ]
    values = np.reshape(rows, (-1, 5))
    is_valid = (np.abs(values) < MAX_COORDINATE_PX).all(1, keepdims=True)
    is_valid &= (values[:, 2:4] > 0).all(1, keepdims=True)
    center, size, theta_rad = np.split(np.where(is_valid, values, 0), [2, 4], axis=1)
    half_size = (size * np.abs(np.cos(theta_rad)) + size[:, ::-1] * np.abs(np.sin(theta_rad))) / 2
    return np.hstack([center - half_size, center + half_size]).astype(np.float32)
