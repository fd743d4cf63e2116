"""HOTA, IDF1, recall and precision by TrackEval, over every labelled class of a clip."""

from collections.abc import Sequence

import numpy as np
from trackeval.metrics import CLEAR, HOTA, Identity

from benchmarks.clips import MERGED_LABELS, Clip
from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_ioa, compute_iou
from bio_vision.core.records import Track
from bio_vision.vap.tracker.association import solve_assignment

MATCH_IOU = 0.5
IGNORE_REGION_COVERAGE = 0.5


def score_tracks(clip: Clip, frames: Sequence[Sequence[Track]]) -> dict[str, float]:
    """Metrics in percent of each frame's tracks. Classes are weighted by their detections.

    A box counts only under the right label. One that matches an unscored label or lies in an ignore
    region is dropped, and so is one that misses the target where only one is labelled.
    """
    labels = np.array(clip.labels)[clip.truth[:, 7].astype(int)]
    scored_labels = set(labels[clip.truth[:, 6] == 1].tolist())
    if not scored_labels:
        raise ValueError(f"{clip.name} has no scored label in these frames")
    sequences = {label: _build_sequence(clip, labels, label, frames) for label in scored_labels}
    quiet = {"PRINT_CONFIG": False}
    hota, clear, identity = (
        metric.combine_classes_det_averaged(
            {label: metric.eval_sequence(sequence) for label, sequence in sequences.items()}
        )
        for metric in (HOTA(), CLEAR(quiet), Identity(quiet))
    )
    metrics = {name: hota[name].mean() for name in ("HOTA", "DetA", "AssA", "LocA")}
    metrics |= {"IDF1": identity["IDF1"], "recall": clear["CLR_Re"], "precision": clear["CLR_Pr"]}
    counts = {"true_count": float(clear["CLR_TP"]), "false_count": float(clear["CLR_FP"])}
    return {name: 100 * float(value) for name, value in metrics.items()} | counts


def _build_sequence(
    clip: Clip, truth_labels: Array, label: str, frames: Sequence[Sequence[Track]]
) -> dict[str, object]:
    """TrackEval's input for one class."""
    ids: dict[str, list[Array]] = {"gt": [], "tracker": []}
    similarities = []
    for index, tracks in zip(range(len(clip.images)), frames, strict=True):
        in_frame = clip.truth[:, 0] == index
        truth, labels = clip.truth[in_frame], truth_labels[in_frame]
        rows = [(t.id, *t.box) for t in tracks if MERGED_LABELS.get(t.label, t.label) == label]
        reported = np.array(rows, float).reshape(-1, 5)
        reported[:, 3:] += reported[:, 1:3]
        is_target = (truth[:, 6] == 1) & (labels == label)
        iou = compute_iou(truth[:, 2:6], reported[:, 1:])
        is_retained = np.full(len(reported), clip.is_exhaustive)
        if clip.has_ignore_regions:
            coverage = compute_ioa(reported[:, 1:], truth[labels == "other", 2:6]).sum(1)
            is_retained &= coverage <= IGNORE_REGION_COVERAGE
        is_match = (iou >= MATCH_IOU) & (is_target | (truth[:, 6] == 0))[:, None]
        for row, column in solve_assignment(iou * is_match):
            is_retained[column] = is_target[row]
        ids["gt"].append(truth[is_target, 1])
        ids["tracker"].append(reported[is_retained, 0])
        similarities.append(iou[is_target][:, is_retained])
    sequence: dict[str, object] = {"similarity_scores": similarities, "num_timesteps": len(frames)}
    for side, frame_ids in ids.items():
        unique_ids = np.unique(np.concatenate(frame_ids))
        sequence[f"{side}_ids"] = [np.searchsorted(unique_ids, each) for each in frame_ids]
        sequence[f"num_{side}_ids"] = len(unique_ids)
        sequence[f"num_{side}_dets"] = sum(map(len, frame_ids))
    return sequence
