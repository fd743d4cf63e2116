"""The dense detector: slides templates over a feature map, and refines the best boxes."""

from dataclasses import dataclass, replace

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.boxes import (
    build_boxes,
    clip_boxes,
    compute_areas,
    compute_centers,
    compute_iou,
    compute_nesting,
    compute_sizes,
    suppress_non_maxima,
)
from bio_vision.vap.few_shot.config import MatchingConfig
from bio_vision.vap.few_shot.model import FewShotModel
from bio_vision.vap.few_shot.pooling import GRID_SIZE, RegionMap, pool_boxes, pool_windows
from bio_vision.vap.few_shot.whitening import Whitening, compute_moments

COARSE_GRID_SIZE = GRID_SIZE // 2
PEAK_IOU = 0.25
PEAKS_BEFORE_NMS = 200
NESTED_IOA = 0.6
_MOVES = np.vstack([np.eye(4), [0, 0, 1, 1]])
REFINEMENT_MOVES = np.vstack([np.zeros(4), _MOVES, -_MOVES])
"""Changes of a box's center, relative to its size, and of the logarithm of its size."""
SHIFT_MOVES = REFINEMENT_MOVES[~REFINEMENT_MOVES[:, 2:].any(1)]


@dataclass(frozen=True)
class Match:
    box: Array
    """In image pixels."""
    column: int
    score: float
    """The cosine to the best template, lowered for another aspect ratio or a rotation."""
    bins: Floats
    """The box's features before whitening, as a template has them."""


class TemplateMatcher:
    def __init__(self, model: FewShotModel, config: MatchingConfig) -> None:
        self._model, self._config = model, config
        self._site_moments = np.zeros_like(model.generic_moments)
        self._fitted_cell_count = self._new_cell_count = 0.0
        self._aspect_groups = np.rint(model.log_aspects / config.log_aspect_step)
        self._fit_whitening()

    def add_background(self, region: RegionMap) -> None:
        """Add a region to the site's statistics. The taught objects may be in it."""
        moments = compute_moments(region.features)
        cell_count = float(moments[-1, -1])
        self._site_moments *= np.exp(-cell_count / self._config.background_cell_count)
        self._site_moments += moments
        self._new_cell_count += cell_count

    def search(self, region: RegionMap, min_score: float) -> list[Match]:
        """All objects whose mean side is within the range of `window_sides_px`, best first."""
        config, features = self._config, self._whiten(region)
        coarse_features = np.ascontiguousarray(features[..., : config.coarse_component_count])
        box_groups, score_groups = [], []
        for group, templates in self._coarse_templates.items():
            shape = np.exp(group * config.log_aspect_step * np.array([0.5, -0.5]))
            for side in config.window_sides_px:
                boxes, bins = self._slide_window(
                    coarse_features, region.size, side * shape, COARSE_GRID_SIZE
                )
                box_groups.append(boxes)
                score_groups.append((self._normalize(bins) @ templates.T).max(1))
        boxes, scores = np.vstack(box_groups), np.concatenate(score_groups)
        rows = np.argsort(-scores)[:PEAKS_BEFORE_NMS]
        overlaps = compute_iou(boxes[rows], boxes[rows]) > PEAK_IOU
        boxes = boxes[rows[suppress_non_maxima(scores[rows], overlaps)[: config.max_peak_count]]]
        boxes = boxes[
            self._score_boxes(features, boxes, None).max(1) >= config.peak_ratio * min_score
        ]
        matches = [self._refine_box(region, features, box, None) for box in boxes]
        return suppress_nested([each for each in matches if each.score >= min_score])

    def locate(self, region: RegionMap, box: Array, recent_bins: Floats | None = None) -> Match:
        """The best match near `box`, which is in image pixels, and of about its size.

        Args:
            recent_bins: The object's appearance in earlier frames, which then guides the search.
        """
        config, features = self._config, self._whiten(region)
        recent = None
        if recent_bins is not None:
            recent = self._normalize(self._whitening.apply(recent_bins[None]))[0]
        box = (box - region.offset) * region.scale
        visible_ratio = compute_areas(clip_boxes(box, region.size)) / compute_areas(box)
        if visible_ratio < config.min_measurable_ratio:
            # The image's border cuts the box. Its size is not measurable, and its outer bins are 0.
            match = self._refine_box(region, features, box, recent, SHIFT_MOVES)
            return replace(match, score=match.score / max(float(visible_ratio), 0.1) ** 0.25)
        boxes, bins = self._slide_window(features, region.size, compute_sizes(box), GRID_SIZE)
        scores = self._score_bins(bins, boxes, recent).max(1)
        offsets = (compute_centers(boxes) - compute_centers(box)) / region.size
        best = (scores - config.distance_penalty * (offsets**2).sum(1)).argmax()
        return self._refine_box(region, features, boxes[best], recent)

    def _whiten(self, region: RegionMap) -> Floats:
        if self._new_cell_count > self._fitted_cell_count / 2:
            self._fit_whitening()
        return self._whitening.apply(region.features)

    def _fit_whitening(self) -> None:
        model, config = self._model, self._config
        self._fitted_cell_count, self._new_cell_count = float(self._site_moments[-1, -1]), 0.0
        self._whitening = Whitening.fit(self._site_moments, model.generic_moments, config)
        bins = self._whitening.apply(model.templates.astype(np.float32))
        bins *= model.bin_weights[..., None]
        gains = model.template_gains[:, None]
        self._templates = self._normalize(bins) * gains
        bins = bins[..., : config.coarse_component_count]
        bins = bins.reshape(len(bins), COARSE_GRID_SIZE, 2, COARSE_GRID_SIZE, 2, -1).mean((2, 4))
        coarse = self._normalize(bins.reshape(len(bins), COARSE_GRID_SIZE**2, -1)) * gains
        self._coarse_templates = {
            group: coarse[self._aspect_groups == group] for group in np.unique(self._aspect_groups)
        }

    def _normalize(self, bins: Floats) -> Floats:
        """Unit rows, in which the layout of the bins counts more than their mean."""
        bin_count = bins.shape[1]
        centering = np.eye(bin_count, dtype=np.float32) - self._config.mean_discount / bin_count
        rows = (centering @ bins).reshape(len(bins), -1)
        return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1e-9)[:, None]

    def _slide_window(
        self, features: Floats, size: Array, window_size: Array, grid_size: int
    ) -> tuple[Array, Floats]:
        steps = self._config.window_step_ratio * window_size
        x_starts, y_starts = (
            np.arange(-step / 2, max(limit, 0) + step, step)
            for step, limit in zip(steps, size - window_size, strict=True)
        )
        corners = np.stack(np.meshgrid(x_starts, y_starts), -1).reshape(-1, 2)
        bins = pool_windows(features, x_starts, y_starts, window_size, grid_size)
        return np.hstack([corners, corners + window_size]), bins

    def _score_boxes(self, features: Floats, boxes: Array, recent: Floats | None) -> Array:
        return self._score_bins(pool_boxes(features, boxes), boxes, recent)

    def _score_bins(self, bins: Floats, boxes: Array, recent: Floats | None) -> Array:
        """Boxes x templates."""
        config, rows = self._config, self._normalize(bins)
        errors = np.log(np.divide(*compute_sizes(boxes).T))[:, None] - self._model.log_aspects
        scores = rows @ self._templates.T * np.exp(-0.5 * (errors / config.log_aspect_std) ** 2)
        return (
            scores if recent is None else scores + config.recent_weight * (rows @ recent)[:, None]
        )

    def _refine_box(
        self,
        region: RegionMap,
        features: Floats,
        box: Array,
        recent: Floats | None,
        unit_moves: Array = REFINEMENT_MOVES,
    ) -> Match:
        """Maximize the score by coordinate ascent."""
        for step in self._config.refinement_steps:
            moves, size = step * unit_moves, compute_sizes(box)
            boxes = build_boxes(
                compute_centers(box) + moves[:, :2] * size * 0.7, size * np.exp(moves[:, 2:])
            )
            scores = self._score_boxes(features, boxes, recent).max(1)
            best = (scores + self._config.size_reward * moves[:, 2:].mean(1)).argmax()
            box = boxes[best]
        scores = self._score_boxes(features, box[None], None)[0]
        return Match(
            box / region.scale + region.offset,
            int(self._model.columns[scores.argmax()]),
            float(scores.max()),
            pool_boxes(region.features, box[None])[0],
        )


def suppress_nested(matches: list[Match]) -> list[Match]:
    """Of matches that lie largely in one another, retain the best. Returns the best first."""
    boxes = np.array([each.box for each in matches]).reshape(-1, 4)
    scores = np.array([each.score for each in matches])
    return [
        matches[row]
        for row in suppress_non_maxima(scores, compute_nesting(boxes, boxes) > NESTED_IOA)
    ]
