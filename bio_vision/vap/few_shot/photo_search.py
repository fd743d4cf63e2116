"""Schedules the dense detector: around the objects that it has found, and over the whole frame."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.boxes import (
    build_boxes,
    clip_boxes,
    compute_areas,
    compute_centers,
    compute_iou,
    compute_mean_sides,
    compute_nesting,
    compute_sizes,
    pad_boxes,
    suppress_non_maxima,
)
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import TrackTable
from bio_vision.models.feature_map import SIZE_MULTIPLE_PX, FeatureMapNetwork
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS
from bio_vision.vap.few_shot.config import MatchingConfig, SearchConfig
from bio_vision.vap.few_shot.matching import NESTED_IOA, Match, TemplateMatcher, suppress_nested
from bio_vision.vap.few_shot.model import FewShotModel
from bio_vision.vap.few_shot.pooling import RegionMap
from bio_vision.vap.few_shot.records import SAME_OBJECT_IOU, UserDetection
from bio_vision.vap.few_shot.tiles import Tile, TileGrid

LINK_IOU = 0.1
MAX_AGE_RATIO = 2.0
OTHER_CLASS_WEIGHT = 0.25


@dataclass(eq=False)
class _Target:
    """An object that has been found, and the track that carries its box between searches."""

    box: Array
    hit_box: Array
    """`box` at the last match."""
    column: int
    recent_bins: Floats
    search_stamp: float
    hit_stamp: float
    strong_stamp: float = -np.inf
    """When its score last sufficed with half of the bonus."""
    score: float = 0.0
    peak_score: float = 0.0
    error: float = 0.0
    """The distance from the prediction to the last match, relative to the mean side."""
    probability: float = 0.0
    hit_count: int = 0
    is_reported: bool = False
    """Whether the last frame had a detection of it."""
    track_id: int = 0
    position_std: float = 0.0
    settled_interval_s: float = 0.0
    interval_s: float = 0.0
    """`settled_interval_s` while its track is confirmed, measured and of its class."""

    @property
    def due_stamp(self) -> float:
        """After a miss, the interval doubles with each search."""
        return self.search_stamp + max(self.interval_s, self.search_stamp - self.hit_stamp)

    @property
    def is_matched(self) -> bool:
        """Whether its last search found it."""
        return self.hit_stamp == self.search_stamp


class PhotoSearch:
    """The search for the classes that were taught by photos, in one stream."""

    def __init__(
        self,
        model: FewShotModel,
        network: FeatureMapNetwork,
        frame: PreprocessedFrame,
        lockstep: bool,
    ) -> None:
        self._network, self._config = network, SearchConfig()
        self._matcher = TemplateMatcher(model, MatchingConfig())
        self._grid = TileGrid(frame.image_size, self._config)
        self._needs_full_search = lockstep
        """The first frame may be a photo. Live, a full search would delay the tracks."""
        self._targets: list[_Target] = []
        self._last_boxes: dict[int, Array] = {}
        """For each class, where it was found last."""
        self._checks: dict[int, tuple[float, float]] = {}
        """For each track without a target: the stamp of its last check, and the next interval."""
        self._tracking_tokens = self._discovery_tokens = self._config.burst_area / 2
        self._tracked_area = 0.0
        """What tracking has spent, and discovery has not yet been charged."""

    def update(
        self, frame: PreprocessedFrame, tracks: TrackTable, detection_boxes: Array
    ) -> list[UserDetection]:
        """The objects that were found, and those that one of `detection_boxes` is known to be."""
        self._add_tokens()
        self._follow_tracks(frame, tracks)
        self._search_targets(frame)
        for match in self._discover(frame, tracks):
            self._add_match(frame.stamp, match)
        self._drop_targets(frame.stamp)
        results = []
        for target in self._targets:
            # Between searches, the main detector's box for the object is relabeled.
            iou = compute_iou(target.box[None], detection_boxes)[0]
            target.is_reported = target.hit_stamp == frame.stamp or (
                target.is_matched and iou.max(initial=0) >= SAME_OBJECT_IOU
            )
            if target.is_reported:
                results.append(
                    UserDetection(target.box, target.column, target.probability, target.track_id)
                )
        return results

    def list_matched_track_ids(self) -> list[int]:
        return [each.track_id for each in self._targets if each.is_matched]

    def _add_tokens(self) -> None:
        """A token is a pixel of the network's input. What tracking spends, discovery lacks."""
        config = self._config
        self._tracking_tokens = min(
            self._tracking_tokens + config.max_tracking_area, config.burst_area
        )
        has_loss = not all(each.is_matched for each in self._targets)
        area = config.loss_area if has_loss else config.mean_area
        charge = min(self._tracked_area, area - config.min_discovery_area)
        self._tracked_area = min(self._tracked_area - charge, config.max_tracking_area)
        area -= charge
        self._discovery_tokens = min(self._discovery_tokens + area, config.burst_area)

    def _follow_tracks(self, frame: PreprocessedFrame, tracks: TrackTable) -> None:
        row_by_id = {track_id: row for row, track_id in enumerate(tracks.track_id.tolist())}
        for target in self._targets:
            if target.is_reported and target.track_id not in row_by_id:
                iou = compute_iou(target.box[None], tracks.boxes)[0] * tracks.is_active
                iou *= np.where(tracks.scores.argmax(1) == target.column, 1, OTHER_CLASS_WEIGHT)
                is_linked = iou.max(initial=0) >= LINK_IOU
                target.track_id = int(tracks.track_id[iou.argmax()]) if is_linked else 0
            if (row := row_by_id.get(target.track_id)) is None or not tracks.is_active[row]:
                target.interval_s = target.settled_interval_s
                continue
            target.box, target.position_std = tracks.boxes[row], float(tracks.position_std[row])
            is_settled = tracks.is_confirmed[row] and tracks.scores[row].argmax() == target.column
            is_settled |= target.column == BACKGROUND_CLASS
            is_settled &= target.is_matched and not tracks.time_since_update_s[row]
            target.interval_s = target.settled_interval_s if is_settled else 0

    def _search_targets(self, frame: PreprocessedFrame) -> None:
        """Search around each found target's prediction, and widely if that fails."""
        config = self._config
        for target in sorted(self._targets, key=lambda each: each.due_stamp):
            tokens = self._tracking_tokens if target.is_matched else self._discovery_tokens
            if tokens <= 0 or frame.stamp < target.due_stamp:
                continue
            matches = []
            if target.is_matched:
                margin = config.search_margin + max(2 * target.position_std, target.error)
                matches += self._locate(frame, target.box, margin, target)
            min_score = min(config.retry_ratio * target.score, config.min_score)
            if all(each.score < min_score for each in matches):
                matches += self._locate(frame, target.hit_box, config.max_margin, target)
            target.search_stamp = frame.stamp
            # An object that never matched well may be a false positive, and gets less hysteresis.
            bonus = min(config.min_bonus + target.peak_score - config.min_score, config.max_bonus)
            match = max(matches, key=lambda each: each.score, default=None)
            if match is not None and match.score + bonus >= config.min_score:
                self._update_interval(target, frame.stamp, match.box)
                self._record_hit(target, frame.stamp, match, bonus)

    def _update_interval(self, target: _Target, stamp: float, box: Array) -> None:
        """Aim at the interval that gives `max_error` or `max_travel`, whichever is shorter."""
        config = self._config
        offsets = compute_centers(box - np.array([target.box, target.hit_box]))
        target.error, travel = np.abs(offsets).max(1) / compute_mean_sides(box)
        excess = max(target.error / config.max_error, travel / config.max_travel, 0.5)
        target.settled_interval_s = min((stamp - target.hit_stamp) / excess, config.max_interval_s)

    def _discover(self, frame: PreprocessedFrame, tracks: TrackTable) -> list[Match]:
        """Search the most overdue tile, or else a track that has no target."""
        if self._needs_full_search:
            self._needs_full_search = False
            return self._search_tiles(frame, self._grid.tiles)
        if self._discovery_tokens <= 0:
            return []
        config, last_boxes = self._config, np.reshape(list(self._last_boxes.values()), (-1, 4))
        tile, tile_priority = self._grid.select_next_tile(frame, last_boxes)
        is_tracking = self._targets and all(each.is_matched for each in self._targets)
        tile_priority /= config.tracking_tile_interval_s if is_tracking else config.tile_interval_s
        track_ids = tracks.track_id.tolist()
        first_check = -np.inf, config.check_interval_s / 2
        self._checks = {each: self._checks.get(each, first_check) for each in track_ids}
        stamps, intervals_s = np.reshape(list(self._checks.values()), (-1, 2)).T
        age_ratios = np.minimum((frame.stamp - stamps) / intervals_s, MAX_AGE_RATIO)
        priorities = config.check_weight * age_ratios
        priorities *= (
            (age_ratios >= 1)
            & tracks.is_active
            & (tracks.is_confirmed | tracks.has_moved)
            & (compute_sizes(tracks.boxes).min(1) >= config.min_side_px)
            & ~np.isin(tracks.track_id, [each.track_id for each in self._targets])
        )
        if priorities.max(initial=0) > tile_priority:
            row = int(priorities.argmax())
            self._checks[track_ids[row]] = frame.stamp, 2 * intervals_s[row]
            return self._locate(frame, tracks.boxes[row], config.search_margin)
        if tile_priority < 1:
            return []
        if tile.thumbnail is not None:  # The first pass is free, so that a new class acts at once.
            self._discovery_tokens -= tile.input_area
        return self._search_tiles(frame, [tile])

    def _search_tiles(self, frame: PreprocessedFrame, tiles: list[Tile]) -> list[Match]:
        config, regions, matches = self._config, [], []
        for tile in tiles:
            self._grid.mark_searched(frame, tile)
            regions.append(RegionMap.extract(self._network, frame.image, tile.region, tile.scale))
            self._matcher.add_background(regions[-1])
        for region in regions:
            matches += self._matcher.search(region, config.min_score - config.min_bonus)
        # A tile may cut an object, or hold it at an unsuitable scale.
        located = []
        for match in suppress_nested(matches):
            is_new = self._find_target(match.box) is None
            located += self._locate(frame, match.box, config.search_margin) if is_new else [match]
        return suppress_nested(located)

    def _locate(
        self, frame: PreprocessedFrame, box: Array, margin: float, target: _Target | None = None
    ) -> list[Match]:
        """The best match within `margin` mean sides of `box`; none if it is tiny or out of view."""
        config = self._config
        visible_box = clip_boxes(box, frame.image_size)
        is_in_view = compute_areas(visible_box) >= config.min_visible_ratio * compute_areas(box)
        if not is_in_view or compute_mean_sides(visible_box) < config.min_side_px:
            return []
        scale = config.object_side_px / float(compute_mean_sides(box))
        margin_px = float(min(margin, config.max_margin)) * config.object_side_px
        block_counts = np.ceil((compute_sizes(box) * scale + 2 * margin_px) / SIZE_MULTIPLE_PX)
        size = np.minimum(block_counts * SIZE_MULTIPLE_PX, config.max_tile_side_px)
        # Rounding must not carry the input to the next multiple.
        region = build_boxes(compute_centers(box), (size - 1) / scale - 1)
        region = clip_boxes(region, frame.image_size)
        features = RegionMap.extract(self._network, frame.image, region, scale)
        area = float(features.size.prod())
        if target and target.is_matched:
            self._tracking_tokens -= area
            self._tracked_area += area
        else:
            self._discovery_tokens -= area
        return [self._matcher.locate(features, box, target.recent_bins if target else None)]

    def _find_target(self, box: Array) -> _Target | None:
        """The target that `box` is on, or is a part of."""
        boxes = np.array([each.box for each in self._targets]).reshape(-1, 4)
        overlaps = compute_nesting(box[None], boxes)[0]
        return self._targets[overlaps.argmax()] if overlaps.max(initial=0) > NESTED_IOA else None

    def _find_missed_target(self, match: Match) -> _Target | None:
        """The nearest target of the class that was missed within one mean side of `match`."""
        missed = [
            each for each in self._targets if each.column == match.column and not each.is_matched
        ]
        boxes = pad_boxes(np.reshape([each.box for each in missed], (-1, 4)), 1)
        iou = compute_iou(match.box[None], boxes)[0]
        return missed[iou.argmax()] if iou.any() else None

    def _add_match(self, stamp: float, match: Match) -> None:
        config, target = self._config, self._find_target(match.box)
        halving_count = float(np.log2(config.full_detail_side_px / compute_mean_sides(match.box)))
        if match.score < config.min_score + config.detail_penalty * max(halving_count, 0):
            return
        target = target or self._find_missed_target(match)
        if target is None:
            target = _Target(match.box, match.box, match.column, match.bins, stamp, stamp)
            self._targets.append(target)
        elif target.is_matched and match.score < target.score + config.replacement_margin:
            return
        self._record_hit(target, stamp, match, 0)

    def _record_hit(self, target: _Target, stamp: float, match: Match, bonus: float) -> None:
        config = self._config
        target.box, target.column, target.score = match.box, match.column, match.score
        target.hit_stamp = target.search_stamp = stamp
        target.hit_box = match.box
        target.hit_count += 1
        target.peak_score = max(target.peak_score, match.score)
        change = match.bins - target.recent_bins
        target.recent_bins = target.recent_bins + config.recent_rate * change
        target.probability = float(
            expit(config.score_slope * (match.score + bonus - config.min_score))
        )
        if match.score + bonus / 2 >= config.min_score:
            target.strong_stamp = stamp
            self._last_boxes[match.column] = match.box

    def _drop_targets(self, stamp: float) -> None:
        """Drop the targets that have timed out, and the weaker of two on one object."""
        config = self._config
        by_score = sorted(self._targets, key=lambda each: each.peak_score)
        best_scores = {each.column: each.peak_score for each in by_score}
        targets = [
            each
            for each in self._targets
            if each.search_stamp - each.hit_stamp
            <= config.miss_timeout_s * min(each.hit_count / 5, 1)
            and each.peak_score >= config.min_peak_ratio * best_scores[each.column]
            and each.search_stamp - each.strong_stamp <= config.weak_timeout_s
        ]
        boxes = np.array([each.box for each in targets]).reshape(-1, 4)
        scores = np.array([each.score * each.is_matched for each in targets])
        self._targets = [
            targets[row]
            for row in suppress_non_maxima(scores, compute_nesting(boxes, boxes) > NESTED_IOA)
        ]
