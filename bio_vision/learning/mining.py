"""Hard-example mining (VAP, section 4.6): selects and pseudo-labels crops of tracks."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.boxes import compute_sizes
from bio_vision.core.errors import InputError
from bio_vision.core.records import Labels, Observations, ProposalSource, TrackTable
from bio_vision.memory.examples import Example
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS
from bio_vision.vap.few_shot.model import MAX_USER_CLASS_COUNT

MAX_EXAMPLES_PER_TRACK = 16
RECENT_CROP_COUNT = 5
MIN_DETECTOR_SCORE = 0.4
MIN_TEXT_SCORE = 0.8
"""The same for a class that is taught by text. Only SigLIP's own result can reach it."""
MIN_TOP_SCORE_RATIO = 0.6
"""The fraction of a track's total score that its top class needs to become a pseudo-label."""
MIN_STABLE_DURATION_S = 0.5
MIN_EASY_MARGIN = 1.0
MIN_EASY_SCORE = 0.6
MAX_BACKGROUND_SCORE = 0.5
HOLD_OUT_INTERVAL = 5
"""One in this many examples is held out for validation."""
MIN_EDGE_DISTANCE_PX = 2
MIN_APPEARANCE_SIMILARITY = 0.9
MAX_UNMATCHED_BLOB_COUNT = 10
"""With this many motion blobs that no track explains, a frame is rain or a camera fault."""


@dataclass(frozen=True, eq=False)
class _Sample:
    example: Example
    svm_class: float
    svm_margin: float
    score: float
    size_px: float
    appearance: Floats
    detector_class: int | None = None


@dataclass
class _TrackSamples:
    pending: list[_Sample] = field(default_factory=list)
    """Samples that wait for a confident pseudo-label."""
    static_sample: _Sample | None = None
    """The last one before the track moved. Only a class that is taught by text uses it."""
    recent_examples: deque[Example] = field(default_factory=lambda: deque(maxlen=RECENT_CROP_COUNT))
    emitted: list[_Sample] = field(default_factory=list)
    pseudo_label: int = BACKGROUND_CLASS
    label_stamp: float = 0.0
    """When the track last changed its class."""
    is_user_labeled: bool = False
    first_appearance: Floats | None = None
    last_appearance: Floats | None = None

    def check_appearance(self, observations: Observations, row: int) -> bool:
        """Whether the box is still on the object: without a foreground mask it can drift off."""
        appearance = observations.appearance[row]
        if self.first_appearance is None:
            self.first_appearance = appearance
        has_foreground = observations.foreground_ratio[row] >= 0
        if has_foreground or observations.source[row] != ProposalSource.OPTICAL_FLOW:
            return True
        return bool(self.first_appearance @ appearance >= MIN_APPEARANCE_SIMILARITY)

    def add_pending(self, sample: _Sample) -> None:
        """Over the limit, drop the largest sample if the camera zoomed in, or else the oldest.

        The small, distant views are the hard ones.
        """
        self.pending.append(sample)
        if len(self.pending) > MAX_EXAMPLES_PER_TRACK:
            size_px = np.array([each.size_px for each in self.pending])
            del self.pending[size_px.argmax() if size_px.max() > 2 * size_px.min() else 0]

    def is_same_object(self, sample: _Sample) -> bool:
        """Whether a sample predates a class correction, and not a switch to another object."""
        if self.last_appearance is None or sample.detector_class in (None, self.pseudo_label):
            return True
        return bool(sample.appearance @ self.last_appearance >= MIN_APPEARANCE_SIMILARITY)


@dataclass
class MiningResult:
    new_examples: list[Example] = field(default_factory=list)
    retracted_track_ids: set[int] = field(default_factory=set)
    """Tracks that changed class, so that their earlier examples are mislabeled."""


class HardExampleMiner:
    """Collects the crops that the SVM misclassifies or classifies with a small margin.

    Pseudo-labels need detector support, so the SVM never trains on its own output. Only tracks that
    have moved are used, since the detector's errors on static objects repeat indefinitely. A text
    class is exempt, because SigLIP overrides a name that comes from its examples.
    """

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._first_user_column = len(labels) - MAX_USER_CLASS_COUNT
        self._samples_by_track: dict[int, _TrackSamples] = {}
        self._example_count = 0

    def set_labels(self, labels: Labels) -> None:
        """A column whose name in `labels` is empty is not mined."""
        self._labels = labels

    def update(
        self, observations: Observations, crops: Image, tracks: TrackTable, stamp: float
    ) -> MiningResult:
        track_ids = tracks.track_id.tolist()
        self._samples_by_track = {
            key: self._samples_by_track[key] for key in track_ids if key in self._samples_by_track
        }
        blob_count = (observations.source == ProposalSource.MOTION).sum()
        is_frame_usable = bool(blob_count < MAX_UNMATCHED_BLOB_COUNT)
        crop_rows = np.flatnonzero(observations.crop_index >= 0).tolist()
        row_by_crop = {observations.crop_index[row]: row for row in crop_rows}
        for track_row in np.flatnonzero(tracks.crop_index >= 0).tolist():
            row, track_id = row_by_crop[tracks.crop_index[track_row]], track_ids[track_row]
            sample = _make_sample(observations, crops, row, track_id)
            samples = self._samples_by_track.setdefault(track_id, _TrackSamples())
            samples.recent_examples.append(sample.example)
            samples.last_appearance = sample.appearance
            # A box that the image's edge truncates is not representative of its class.
            box = tracks.boxes[track_row]
            edge_distance = np.append(box[:2], observations.image_size - box[2:]).min()
            is_inside = edge_distance >= MIN_EDGE_DISTANCE_PX
            is_on_object = samples.check_appearance(observations, row)
            if not (is_frame_usable and is_on_object and is_inside):
                continue
            if tracks.detector_score[track_row] >= MIN_DETECTOR_SCORE:
                sample = replace(sample, detector_class=tracks.scores[track_row].argmax())
            if tracks.has_moved[track_row]:
                samples.add_pending(sample)
            else:
                samples.static_sample = sample

        result = MiningResult()
        for row in row_by_crop.values():
            if not is_frame_usable or observations.source[row] != ProposalSource.SACCADE:
                continue
            # A saccade's crop with a high score may be a stationary object, not background.
            if observations.bottom_up_scores[row].max() < MAX_BACKGROUND_SCORE:
                sample = _make_sample(observations, crops, row, 0)
                result.new_examples += self._make_example_if_hard(sample, BACKGROUND_CLASS)

        is_confident = tracks.scores.max(1) >= MIN_TOP_SCORE_RATIO * tracks.scores.sum(1)
        is_user_class = tracks.scores.argmax(1) >= self._first_user_column
        min_scores = np.where(is_user_class, MIN_TEXT_SCORE, MIN_DETECTOR_SCORE)
        is_confident &= (tracks.detector_score >= min_scores) & tracks.is_confirmed
        pseudo_labels = tracks.scores.argmax(1).tolist()
        # A track that is out of view has no scores, which is not a change of its class.
        for row in np.flatnonzero(tracks.scores.any(1)).tolist():
            track_id = track_ids[row]
            track_samples = self._samples_by_track.get(track_id)
            if track_samples is not None and not track_samples.is_user_labeled:
                self._label_pending(track_id, pseudo_labels[row], is_confident[row], stamp, result)
        return result

    def label_track(self, track_id: int, label: str) -> list[Example]:
        """Return a track's recent crops with a user's label, and stop mining that track."""
        if track_id not in self._samples_by_track:
            known_ids = ", ".join(map(str, self._samples_by_track)) or "none"
            raise InputError(
                f"there is no crop of track {track_id}; tracks with crops: {known_ids}"
            )
        samples = self._samples_by_track[track_id]
        samples.is_user_labeled = True
        return [
            replace(example, label=label, is_user_labeled=True)
            for example in samples.recent_examples
        ]

    def discard_pending(self) -> None:
        for samples in self._samples_by_track.values():
            samples.pending.clear()

    def _label_pending(
        self,
        track_id: int,
        pseudo_label: int,
        is_confident: bool,
        stamp: float,
        result: MiningResult,
    ) -> None:
        samples = self._samples_by_track[track_id]
        if pseudo_label != samples.pseudo_label:
            was_user_class = samples.pseudo_label >= self._first_user_column
            samples.pseudo_label, samples.label_stamp = pseudo_label, stamp
            if samples.emitted:
                result.retracted_track_ids.add(track_id)
                # A text class's samples may be static, so they are not relabeled.
                samples.pending.extend([] if was_user_class else samples.emitted)
                samples.emitted.clear()
        # An unnamed column is a user class without a text, which has only the user's examples.
        if (
            is_confident
            and stamp - samples.label_stamp >= MIN_STABLE_DURATION_S
            and self._labels[pseudo_label]
        ):
            if samples.static_sample and pseudo_label >= self._first_user_column:
                samples.add_pending(samples.static_sample)
                samples.static_sample = None
            while samples.pending and len(samples.emitted) < MAX_EXAMPLES_PER_TRACK:
                sample = samples.pending.pop()
                examples = (
                    self._make_example_if_hard(sample, pseudo_label)
                    if samples.is_same_object(sample)
                    else []
                )
                samples.emitted += [sample] * len(examples)
                result.new_examples += examples

    def _make_example_if_hard(self, sample: _Sample, pseudo_label: int) -> list[Example]:
        # A class with only seed examples has a low score even at a large margin.
        has_high_score = pseudo_label == BACKGROUND_CLASS or sample.score >= MIN_EASY_SCORE
        if (
            sample.svm_class == pseudo_label
            and sample.svm_margin >= MIN_EASY_MARGIN
            and has_high_score
        ):
            return []
        self._example_count += 1
        label = "" if pseudo_label == BACKGROUND_CLASS else self._labels[pseudo_label]
        is_held_out = self._example_count % HOLD_OUT_INTERVAL == 0
        return [replace(sample.example, label=label, is_held_out=is_held_out)]


def _make_sample(observations: Observations, crops: Image, row: int, track_id: int) -> _Sample:
    width, height = np.maximum(compute_sizes(observations.boxes[row]), 1).tolist()
    crop = crops[int(observations.crop_index[row])].copy()
    example = Example(crop, "", aspect=width / height, track_id=track_id)
    svm_class, svm_margin = observations.svm_class[row], observations.svm_margin[row]
    return _Sample(
        example,
        svm_class,
        svm_margin,
        observations.bottom_up_scores[row].max(),
        height,
        observations.appearance[row],
    )
