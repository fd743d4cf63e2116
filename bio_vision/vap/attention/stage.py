"""The attention stage: turns an image and the previous tracks into a bounded list of proposals."""

import time
from dataclasses import replace

import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import compute_iou, pad_boxes, suppress_non_maxima
from bio_vision.core.crops import extract_crops
from bio_vision.core.frame import PreprocessedFrame, is_stream_continuous
from bio_vision.core.records import (
    AttentionOutput,
    Observations,
    ProposalSource,
    TrackTable,
    concatenate_rows,
    select_rows,
)
from bio_vision.models.detector import Detector
from bio_vision.models.reid import ReidNetwork
from bio_vision.vap.attention.appearance import compute_appearance
from bio_vision.vap.attention.background import (
    BackgroundSubtractor,
    Foreground,
    compute_change_mask,
    measure_foreground_ratios,
)
from bio_vision.vap.attention.camera_motion import CameraMotionEstimator
from bio_vision.vap.attention.config import AttentionConfig, AttentionSettings
from bio_vision.vap.attention.detector import DetectionResult, DetectionSource, LocalDetector
from bio_vision.vap.attention.detector_call import DetectorCall
from bio_vision.vap.attention.detector_scheduler import DetectorScheduler
from bio_vision.vap.attention.fixation import Fixation
from bio_vision.vap.attention.ignore_mask import IgnoreMask
from bio_vision.vap.attention.latency_compensation import (
    CompensatedResult,
    LatencyCompensator,
)
from bio_vision.vap.attention.propagation import (
    MERGED,
    FrameState,
    assign_blobs,
    propagate_tracks,
)
from bio_vision.vap.attention.scene_change import SceneChangeDetector
from bio_vision.vap.attention.view_sampler import ViewSampler
from bio_vision.vap.few_shot.detector import FewShotDetector
from bio_vision.vap.object_model.search import ObjectSearch

DUPLICATE_IOU = 0.7
MIN_KEYFRAME_INTERVAL_S, MAX_INTERMEDIATE_COUNT = 0.045, 2
"""A frame this soon after a keyframe only moves the tracks, for at most this many in a row."""
BUSY_TIME_FACTOR = 1.2
"""Live, a frame within this multiple of a keyframe's processing time does the same, to catch up."""


class Attention:
    def __init__(
        self,
        settings: AttentionSettings,
        lockstep: bool,
        detector: DetectionSource | None = None,
        config: AttentionConfig | None = None,
    ) -> None:
        """`detector` replaces the network that `settings` names."""
        self._settings, self._lockstep = settings, lockstep
        self._config = config or AttentionConfig()
        self.ignore_mask = IgnoreMask(settings.ignore)
        self._detector = detector or LocalDetector(Detector(settings), lockstep)
        self.few_shot_detector = FewShotDetector(settings, self._detector.labels, lockstep)
        self.labels = self.few_shot_detector.labels
        self._reid_network = ReidNetwork(settings)
        self._scene_change = SceneChangeDetector()
        self._previous: FrameState | None = None
        """The last keyframe."""
        self._intermediate_count = 0
        """Frames since then."""
        self._keyframe_start_s = self._keyframe_duration_s = 0.0
        self.detector_call: DetectorCall | None = None
        """The call that the last frame started, if any."""

    def update(self, image: Image, stamp: float, tracks: TrackTable | None) -> AttentionOutput:
        """`tracks` is the tracker's output for the previous frame."""
        start_s = time.monotonic()
        frame = PreprocessedFrame.from_image(self.ignore_mask.apply(image), stamp)
        previous = self._previous
        if previous is None or not is_stream_continuous(
            previous.frame.stamp, previous.frame.image_size, stamp, frame.image_size
        ):
            previous, tracks = self._start_stream(frame), None
        if not self._intermediate_count:
            self._keyframe_tracks = tracks or TrackTable.empty(len(self.labels))
        self._scheduler.add_budget(self._settings.cpu_budget)
        self._fixation.add_budget()
        self._view_sampler.add_budget()
        self.detector_call, elapsed_s = None, stamp - previous.frame.stamp
        is_optional = elapsed_s > 0 and self._intermediate_count < MAX_INTERMEDIATE_COUNT
        is_behind = is_optional and elapsed_s < BUSY_TIME_FACTOR * self._keyframe_duration_s
        result = None if is_behind else self._detector.collect_result(stamp)
        if is_behind or (is_optional and result is None and elapsed_s < MIN_KEYFRAME_INTERVAL_S):
            self._intermediate_count += 1
            return self._process_intermediate_frame(previous, frame, self._keyframe_tracks)
        self._intermediate_count, self._keyframe_start_s = 0, start_s
        return self._process_keyframe(previous, frame, self._keyframe_tracks, result)

    def finish_frame(self) -> None:
        """Record that the last frame's tracks are ready, which measures the load of a live run."""
        if not (self._lockstep or self._intermediate_count):
            self._keyframe_duration_s = time.monotonic() - self._keyframe_start_s

    def restart_search(self) -> None:
        """Search the next frame in full, for a tracker that has lost its object files."""
        self._previous = None

    def _process_intermediate_frame(
        self, previous: FrameState, frame: PreprocessedFrame, tracks: TrackTable
    ) -> AttentionOutput:
        """Measure only the published tracks. The next keyframe starts from `previous` again."""
        homography = self._camera.predict_homography(frame.stamp)
        change_mask = None
        if homography is None and previous.foreground is not None:
            change_mask = compute_change_mask(previous.frame.gray, frame.gray, self._config)
        is_selected = tracks.is_confirmed & (tracks.time_since_update_s == 0)
        boxes, confidence = propagate_tracks(
            previous, frame, tracks, is_selected, homography, change_mask, self._config
        )
        proposals = self._build_proposals(
            frame,
            ProposalSource.OPTICAL_FLOW,
            boxes,
            track_id=tracks.track_id,
            flow_confidence=confidence * (confidence > self._config.off_object_weight),
            default_detectability=np.zeros(()),
            is_keyframe=np.zeros(()),
        )
        return AttentionOutput(proposals, extract_crops(frame.image, boxes[:0]), None)

    def _process_keyframe(
        self,
        previous: FrameState,
        frame: PreprocessedFrame,
        tracks: TrackTable,
        late_result: DetectionResult | None,
    ) -> AttentionOutput:
        camera = self._camera.update(frame, tracks.boxes[tracks.has_moved & tracks.is_confirmed])
        foreground = self._background.apply(frame, camera)
        homography = camera.homography if camera.is_moving else None
        change_mask = foreground.change_mask if foreground and not camera.is_moving else None
        boxes, confidence = propagate_tracks(
            previous, frame, tracks, tracks.is_active, homography, change_mask, self._config
        )
        boxes, confidence, is_matched = self._object_search.locate_tracks(
            frame, tracks, boxes, confidence
        )
        tracks = replace(tracks, boxes=boxes)
        self._previous = state = FrameState(frame, foreground, tracks, camera.homography)

        elapsed_s = frame.stamp - previous.frame.stamp
        self._scheduler.advance(elapsed_s, tracks, homography, change_mask, frame.work_scale)
        result = self._run_detector(state, late_result)
        propagated = self._build_proposals(
            frame,
            ProposalSource.OPTICAL_FLOW,
            boxes,
            track_id=tracks.track_id,
            flow_confidence=confidence,
            is_model_match=is_matched,
            detectability=result.detectability if result else np.zeros(len(boxes)),
            camera_motion=camera.homography,
            default_detectability=np.zeros(()),
        )
        blobs = self._propose_blobs(frame, foreground, tracks)
        detections = self._propose_detections(frame, result) if result else None
        detections = self.few_shot_detector.update(frame, tracks, blobs.boxes, detections)
        if detections is not None and self._settings.learn:
            detections = self._object_search.learn_detections(frame, tracks, detections)
        propagated = self.few_shot_detector.correct_detectability(propagated, tracks)
        proposals = concatenate_rows(propagated, *filter(None, [detections]), blobs)
        if len(proposals.boxes) > self._settings.max_proposals:
            proposals = select_rows(proposals, np.s_[: self._settings.max_proposals])
        proposals = replace(
            proposals,
            appearance=compute_appearance(frame, foreground, proposals.boxes, self._config),
            foreground_ratio=measure_foreground_ratios(foreground, proposals.boxes),
        )
        if foreground is not None:
            protected_boxes = pad_boxes(boxes[tracks.has_moved & tracks.is_active], 0.05)
            self._background.update_background(frame, foreground, protected_boxes)
        proposals, crops = self._fixation.update(frame, proposals, tracks, foreground)
        proposals = self._view_sampler.update(frame, proposals, tracks)
        return AttentionOutput(proposals, crops, self._scene_change.update(frame))

    def _start_stream(self, frame: PreprocessedFrame) -> FrameState:
        config = self._config
        self._camera = CameraMotionEstimator(frame, config)
        self._background = BackgroundSubtractor(config)
        self._scheduler = DetectorScheduler(frame.image_size, self._detector.profile, config)
        self._compensator = LatencyCompensator(config)
        self._fixation = Fixation(self._lockstep, config)
        self._view_sampler = ViewSampler(self._reid_network, self._lockstep)
        self._object_search = ObjectSearch()
        self.few_shot_detector.reset()
        self._result_count = self._intermediate_count = 0
        return FrameState(frame, None, TrackTable.empty(len(self.labels)), np.eye(3))

    def _run_detector(
        self, state: FrameState, result: DetectionResult | None
    ) -> CompensatedResult | None:
        """Start a call if one is due. Return `result`, which has just arrived, or the call's."""
        detector, stamp, is_due = self._detector, state.frame.stamp, False
        # The tracks do not reflect a late result yet, so the next call is planned a frame later.
        if not detector.is_busy and (result is None or detector.profile is None):
            is_due, layout = self._scheduler.schedule_call(state.tracks)
            if is_due:
                detector.request_detection(state.frame, layout)
                self.detector_call = DetectorCall.from_layout(
                    layout, detector.profile, state.frame.image_size
                )
                result = result or detector.collect_result(stamp)
        compensated = self._compensator.compensate(result, state) if result else None
        self._result_count += compensated is not None
        self._compensator.record_frame(state, is_due, detector.needs_history)
        return compensated

    def _propose_detections(
        self, frame: PreprocessedFrame, result: CompensatedResult
    ) -> Observations:
        """One row for each object, strongest first."""
        boxes, scores = result.boxes, result.scores
        if self._result_count > 1:
            scores = self._scheduler.discount_scores(boxes, scores)
        rows = suppress_non_maxima(scores.max(1), compute_iou(boxes, boxes) > DUPLICATE_IOU)
        rows = rows[~self.ignore_mask.contains_boxes(boxes[rows], frame.image_size)]
        return Observations.from_boxes(
            boxes[rows], scores[rows], frame.image_size, error_px=result.error_px[rows]
        )

    def _propose_blobs(
        self, frame: PreprocessedFrame, foreground: Foreground | None, tracks: TrackTable
    ) -> Observations:
        blobs = np.zeros((0, 4))
        if foreground is not None:
            blobs = foreground.find_blobs(self._config.min_blob_area_ratio)
        ratios = measure_foreground_ratios(foreground, tracks.boxes)
        rows = np.flatnonzero(tracks.is_active & (ratios > self._config.off_object_weight))
        indices = assign_blobs(blobs, tracks.boxes[rows], self._config)
        blobs, indices = blobs[indices != MERGED], indices[indices != MERGED]
        track_id = np.append(tracks.track_id[rows], 0)[indices]
        return self._build_proposals(frame, ProposalSource.MOTION, blobs, track_id=track_id)

    def _build_proposals(
        self, frame: PreprocessedFrame, source: ProposalSource, boxes: Array, **values: Array
    ) -> Observations:
        scores = np.zeros((len(boxes), len(self.labels)))
        return Observations.from_boxes(boxes, scores, frame.image_size, source=source, **values)
