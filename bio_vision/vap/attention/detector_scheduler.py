"""Chooses when the detector runs, on which region and at which scale.

Each candidate call has a gain, the expected loss that it removes, and a cost, its input area. The
candidate with the largest gain net of the token bucket's price runs, if that is positive.
"""

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_mean_sides, pad_boxes
from bio_vision.core.records import TrackTable
from bio_vision.core.scores import shift_score_logits
from bio_vision.models.detector_profile import DetectorProfile
from bio_vision.vap.attention.background import measure_mask_ratios
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.attention.detector_input import InputLayout, compute_detectability
from bio_vision.vap.attention.layout_planner import LayoutPlanner
from bio_vision.vap.attention.search_map import SearchMap, compute_size_weights
from bio_vision.vap.attention.token_bucket import MAX_CALL_COST, TokenBucket

MAX_TARGET_COUNT = 6
"""Candidate regions are built around this many tracks, those with the largest loss."""
NEW_SIZE_COST, SIZE_CHANGE_COST = 0.1, 0.03
"""In tokens. OpenVINO generates kernels for each new input size, and selects them at each change.
The first takes 0.25 tokens, which later calls at that size share."""


class DetectorScheduler:
    def __init__(
        self, image_size: tuple[int, int], profile: DetectorProfile | None, config: AttentionConfig
    ) -> None:
        self._image_size, self._config = image_size, config
        self._planner = LayoutPlanner(image_size, profile) if profile else None
        self._bucket = TokenBucket(profile, config)
        self._search_map = SearchMap(image_size, config)
        self._ages_s: dict[int, float] = {}
        """For each track id, the time since a detector call covered it, weighted by activity."""
        self._is_first_call = True
        self._used_sizes: dict[tuple[int, int], None] = {}
        """The input sizes so far, the most recent last."""
        self._reference_side = 1.0
        self._recent_call_count = 0.0
        """Calls in about the last second."""

    def add_budget(self, cpu_budget: float | None) -> None:
        """Account for one frame."""
        self._bucket.add_tokens(cpu_budget)

    def advance(
        self,
        elapsed_s: float,
        tracks: TrackTable,
        homography: Array | None,
        change_mask: Array | None,
        mask_scale: float,
    ) -> None:
        """Account for one keyframe. `homography` is None for a static camera."""
        self._recent_call_count *= np.exp(-elapsed_s)
        activity = np.ones(len(tracks.boxes))
        if change_mask is not None:
            is_static = measure_mask_ratios(change_mask, tracks.boxes, mask_scale) == 0
            activity[is_static & (tracks.time_since_update_s == 0)] = self._config.static_activity
        self._search_map.advance(elapsed_s, homography, change_mask)
        increments_s = (elapsed_s * activity).tolist()
        self._ages_s = {
            track_id: self._ages_s.get(track_id, 0) + increment_s
            for track_id, increment_s in zip(tracks.track_id.tolist(), increments_s, strict=True)
        }

    def schedule_call(self, tracks: TrackTable) -> tuple[bool, InputLayout | None]:
        """Whether to run the detector now, and its input. None is the unchanged frame."""
        config, boxes = self._config, clip_boxes(tracks.boxes, self._image_size)
        ages_s = np.array(list(self._ages_s.values()))
        self._reference_side = self._compute_reference_side(tracks, boxes)
        weights = compute_size_weights(compute_mean_sides(boxes), self._reference_side)
        losses = weights * tracks.detection_priority * ages_s
        layout = None
        if self._planner is None:
            regions, scales, cost = np.array([[0, 0, *self._image_size]]), np.array([np.inf]), 1.0
            gain = self._search_map.compute_gains(regions, scales, self._reference_side)[0]
            is_worthwhile = self._is_first_call or gain + losses.sum() > self._bucket.price
            if self._bucket.tokens < cost or not is_worthwhile:
                return False, None
        else:
            if (layout := self._choose_layout(self._planner, tracks, boxes, losses)) is None:
                return False, None
            regions, scales = layout.regions, layout.scales
            cost = float(self._planner.compute_costs(np.array(layout.input_size)))
            self._used_sizes.pop(layout.input_size, None)
            self._used_sizes[layout.input_size] = None

        self._bucket.tokens -= cost
        self._is_first_call = False
        self._recent_call_count += 1
        self._search_map.mark_searched(regions, scales)
        sides_px = np.where(
            tracks.needs_roi_detection, config.unclassified_side_px, config.detectable_side_px
        )
        coverage = compute_detectability(boxes, regions, scales, sides_px, self._image_size).max(1)
        self._ages_s = dict(zip(self._ages_s, (ages_s * (1 - coverage)).tolist(), strict=True))
        return True, layout

    def discount_scores(self, boxes: Array, scores: Array) -> Array:
        """Remove the bias that a search over times, regions and scales gives the scores."""
        if self._planner is None:
            return scores
        config = self._config
        weights = compute_size_weights(compute_mean_sides(boxes), self._reference_side)
        bias = config.search_bias_logit * np.sqrt(max(self._recent_call_count - 1, 0))
        bias += config.small_bias_logit * (1 - weights)
        return shift_score_logits(scores, -bias)

    def _compute_reference_side(self, tracks: TrackTable, boxes: Array) -> float:
        """The side from which an object has full weight. It is smaller where all objects are."""
        side = self._config.full_weight_side_ratio * np.sqrt(np.prod(self._image_size))
        sides = np.sort(compute_mean_sides(boxes[tracks.is_confirmed | tracks.needs_roi_detection]))
        return float(min(side, sides[len(sides) * 4 // 5]) if len(sides) else side)

    def _choose_layout(
        self, planner: LayoutPlanner, tracks: TrackTable, boxes: Array, losses: Array
    ) -> InputLayout | None:
        if self._is_first_call:  # The frame may be a photo, which gets no second call.
            return planner.build_nominal_layout()
        config, bucket = self._config, self._bucket
        ranking = np.argsort(-losses, kind="stable")[:MAX_TARGET_COUNT]
        ranking = ranking[losses[ranking] > 0]
        margins = config.region_margin + 2 * np.minimum(tracks.position_std[ranking], 1)
        targets = pad_boxes(boxes[ranking], margins)
        regions, input_sizes, scales = planner.list_candidates(targets)
        costs = planner.compute_costs(input_sizes)
        is_affordable = costs <= min(bucket.tokens, MAX_CALL_COST)
        if not is_affordable.any():
            return None
        regions, input_sizes, scales, costs = (
            each[is_affordable] for each in (regions, input_sizes, scales, costs)
        )
        # An object that the detector scores low needs more pixels.
        sides_px = config.accurate_side_px * (2 - tracks.detector_score)
        sides_px[tracks.needs_roi_detection] = config.unclassified_side_px
        gains = losses @ compute_detectability(boxes, regions, scales, sides_px, self._image_size)
        gains += self._search_map.compute_gains(regions, scales, self._reference_side)
        prices = bucket.price * costs
        if not (gains > prices).any():
            return None
        prices += bucket.price * self._compute_switch_costs(input_sizes)
        best = (config.coverage_bonus * gains - prices).argmax()
        is_small = compute_mean_sides(boxes[ranking]) * scales[best] < sides_px[ranking]
        return planner.build_layout(regions[best], input_sizes[best], targets[is_small])

    def _compute_switch_costs(self, input_sizes: Array) -> Array:
        is_used = (input_sizes[:, None] == list(self._used_sizes)).all(2)
        return NEW_SIZE_COST * ~is_used.any(1) + SIZE_CHANGE_COST * ~is_used[:, -1]
