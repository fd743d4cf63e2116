"""The gaze controller: computes short mount moves from tracks and joint positions."""

import math

import numpy as np

from bio_vision.cameras.mount import Move, Pose
from bio_vision.core.arrays import Array
from bio_vision.core.frame import is_stream_continuous
from bio_vision.core.labels import parse_class_indices
from bio_vision.core.lens import Lens
from bio_vision.core.records import Labels, TrackTable, select_rows
from bio_vision.gaze.delay_estimator import DelayEstimator
from bio_vision.gaze.idle import IdlePolicy
from bio_vision.gaze.pose_history import PoseHistory
from bio_vision.gaze.search import compute_search_offset
from bio_vision.gaze.settings import GazeSettings
from bio_vision.gaze.sightings import Sighting, build_sightings, compute_focal_length
from bio_vision.gaze.target_report import TargetReport, TargetState
from bio_vision.gaze.target_selector import FollowRequest, Target, TargetReason, TargetSelector
from bio_vision.gaze.verification import IdentityVerifier
from bio_vision.mounts.kinematics import compute_camera_rotation

MAX_POSE_SKEW_S = 2.0
"""No move is made if the image's stamp and the latest pose's differ by more."""
MAX_WIDE_ZOOM = 2.0
"""An inspection starts only below this zoom."""
MAX_EXTRAPOLATION_S = 1.0
MIN_INSPECTION_INTERVAL_S = 4.0
INSPECTION_FILL_RATIO = 0.2
"""The fraction of the field of view that an inspected object fills."""
ZOOM_DOUBLING_TIME_S = 0.5
MAX_SERVO_LAG_S = 0.25
"""Bounds how far the setpoint leads the measured pose, so that a blocked mount does not jump."""
EDGE_MIDPOINTS = np.array([(0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)])
START_ERROR_RATIO = 0.05
STOP_ERROR_RATIO = 0.005
"""A deadband with hysteresis, in fractions of the field of view: a camera at rest starts above the
first error, and stops below the second. Background subtraction needs a still camera.
"""


class Gaze:
    """Selects a target among the tracks, and computes the moves that keep it centered.

    Goals are in joint angles, computed from the pose at the image's capture time. The error
    therefore excludes the camera's own motion, and late images cause no oscillation.

    `gaze.loop.watch` runs it on a simulated camera. With another mount, pass each measured pose to
    `pose_history.add_pose`, and execute the moves that `update` returns.

    Args:
        settings: Limits, delays and idle behavior.
        labels: The class names of the tracks' score columns, as in `Pipeline.labels`.
        task: Comma-separated classes to follow. If empty, moving tracks are followed.

    Raises:
        InputError: `task` names an unknown class.
    """

    def __init__(self, settings: GazeSettings, labels: Labels, task: str = "") -> None:
        self._settings, self.labels = settings, labels
        self.request = FollowRequest()
        self.set_task(task)
        self.pose_history = PoseHistory()
        self.max_zoom = math.inf
        """The mount's zoom limit."""
        self._min_angles_rad = np.radians([settings.min_pan, settings.min_tilt])
        self._max_angles_rad = np.radians([settings.max_pan, settings.max_tilt])
        self._stamp = -math.inf
        self.target_report: TargetReport | None
        """The followed object in the last frame, or None if there is none or it is lost."""
        self._last_sighting: Sighting | None
        self._last_inspection_s: float
        self._reset_state()

    @property
    def target(self) -> Target | None:
        return self._selector.target

    @property
    def target_state(self) -> TargetState:
        """The state of the followed object. One that is only being inspected does not count."""
        if self.target_report is not None:
            return TargetState.TRACKED if self.target_report.track.seen else TargetState.PREDICTED
        is_following = self.target is not None and self.target.reason != TargetReason.UNCERTAIN
        return TargetState.LOST if is_following or self.request.is_strict else TargetState.NONE

    @property
    def doing(self) -> str:
        """The state: `following ID`, `looking at ID`, or the value of the `idle` setting.

        While a requested id or name is lost: `searching for ID|NAME`, then `lost ID|NAME`.
        """
        if self.request.is_strict and self.target_report is None:
            verb = "lost" if self.target is None else "searching for"
            return f"{verb} {self.request.name or self.request.track_id}"
        if self.target is None:
            return self._settings.idle
        verb = "looking at" if self.target.reason == TargetReason.UNCERTAIN else "following"
        return f"{verb} {self.target.sighting.track_id}"

    def set_task(self, task: str) -> None:
        """Set the comma-separated classes to follow. Raises InputError for an unknown class."""
        self.request.task_labels = {
            self.labels[index] for index in parse_class_indices(task, self.labels)
        }

    def follow_track(self, track_id: int | None) -> None:
        """Follow only this track, also after a loss. None returns the selection to the task."""
        self.release_target()
        self.request = FollowRequest(self.request.task_labels, track_id=track_id)
        self._verifier = IdentityVerifier()

    def follow_individual(self, name: str) -> None:
        """Follow only the individual that was taught as `name`, whenever it is recognized."""
        self.release_target()
        self.request = FollowRequest(self.request.task_labels, name=name)
        self._verifier = IdentityVerifier()

    def release_target(self) -> None:
        """Drop the current target. The next `update` selects again."""
        self._selector.target, self._move_end_s = None, -math.inf
        self.target_report = None

    def has_pose_for(self, stamp: float) -> bool:
        return (
            bool(self.pose_history)
            and abs(self.pose_history.latest_stamp - stamp) <= MAX_POSE_SKEW_S
        )

    def update(
        self,
        tracks: TrackTable,
        stamp: float,
        lens: Lens | float | None = None,
        can_move: bool = True,
    ) -> Move | None:
        """Return the next move, or None if no new command is needed.

        Args:
            tracks: The frame's track table, as in `Pipeline.track_table`.
            stamp: The frame's stamp in seconds, on the clock of `pose_history`.
            lens: The lens at zoom 1, or a pinhole's focal length in pixels. Without one, the
                `field_of_view` setting gives the focal length.
            can_move: False only updates the target, as for a camera without a mount.
        """
        if not is_stream_continuous(self._stamp, (), stamp, ()):
            self._reset_state()
        self._stamp = stamp
        self.target_report = None
        if not self.has_pose_for(stamp):
            return None
        if tracks.image_size.all():  # An empty table has no image size.
            self._image_size = tracks.image_size
        if not isinstance(lens, Lens):
            focal_px = lens or compute_focal_length(
                self._settings.field_of_view, self._image_size[0]
            )
            lens = Lens.from_focal_length(focal_px, self._image_size)
        left, right, top, bottom = np.arctan(lens.unproject(EDGE_MIDPOINTS * self._image_size))
        fov_rad = np.array([right[0] - left[0], bottom[1] - top[1]])
        capture_s, delay_s = stamp - self._settings.camera_delay_s, self._delay_estimator.delay_s
        capture_pose = self.pose_history.interpolate_pose(capture_s - delay_s)
        pose = self.pose_history.latest_pose
        lens = lens.apply_zoom(capture_pose.zoom)
        sightings = build_sightings(
            tracks, self.labels, capture_pose, lens, capture_s, self._settings.has_swapped_axes
        )
        is_wide = capture_pose.zoom < MAX_WIDE_ZOOM
        # Return to the wide view between inspections, so that the other tracks are updated.
        is_in_cooldown = capture_s < self._last_inspection_s + MIN_INSPECTION_INTERVAL_S
        self.request.update_track_id(tracks)
        target = self._selector.update(
            sightings, capture_s, self.request, can_move and is_wide and not is_in_cooldown
        )
        if target is not None and target.reason != TargetReason.UNCERTAIN:
            self.target_report = self._build_report(target, tracks, lens, capture_pose)
        if self.request.is_strict:
            # The mount stays on an unverified track, which gives the view that decides.
            track_id = self.target_report.track.id if self.target_report else None
            if not self._verifier.update(tracks, track_id):
                self.target_report = None
        if not can_move:
            return None
        self._delay_estimator.update(sightings, capture_s, self.pose_history)
        now_s = max(self.pose_history.latest_stamp, stamp)
        # Sightings keep the calibrated stamp, so that a new estimate cannot reorder them.
        arrival_s = now_s + delay_s + self._settings.mount_delay_s + self._settings.response_s
        zoom = 1.0
        if target is not None:
            self._idle_policy.reset_patrol()
            self._last_sighting = target.sighting
            bearing = self._predict_bearing(target.sighting, capture_s, arrival_s)
            if target.reason == TargetReason.UNCERTAIN:
                zoom = _compute_inspection_zoom(target.sighting, capture_pose, fov_rad)
                self._last_inspection_s = capture_s
            elif target.reason == TargetReason.REQUESTED:
                lost_s = capture_s - target.sighting.stamp
                bearing += compute_search_offset(target.sighting.velocity_rad_s, fov_rad, lost_s)
        elif not is_wide and self._last_sighting is not None:
            # Stay centered on the last target while zooming out, so that its track survives.
            same_id = (
                sighting
                for sighting in sightings
                if sighting.track_id == self._last_sighting.track_id
            )
            bearing = self._predict_bearing(
                next(same_id, self._last_sighting), capture_s, arrival_s
            )
        else:
            bearing = self._idle_policy.compute_bearing(pose, fov_rad[0], now_s)
        return self._plan_move(bearing, zoom, pose, fov_rad / pose.zoom)

    def _reset_state(self) -> None:
        self._selector = TargetSelector(self._settings)
        self._idle_policy = IdlePolicy(self._settings)
        self._delay_estimator = DelayEstimator()
        self._verifier = IdentityVerifier()
        self._last_sighting, self.target_report = None, None
        self._image_size = np.array([640, 480])
        self._is_at_rest, self._last_inspection_s = True, -math.inf
        self._move, self._move_start_s, self._move_end_s = Move(Pose(), 1.0), -math.inf, -math.inf

    def _build_report(
        self, target: Target, tracks: TrackTable, lens: Lens, pose: Pose
    ) -> TargetReport | None:
        row = select_rows(tracks, tracks.track_id == target.sighting.track_id)
        for track in row.to_tracks(self.labels):
            if self.request.accepts_track(track.id, track.name):
                rotation = compute_camera_rotation(pose, self._settings.has_swapped_axes)
                return TargetReport(track, lens, rotation)
        return None

    def _predict_bearing(self, sighting: Sighting, capture_s: float, arrival_s: float) -> Array:
        """Extrapolate a lost target for MAX_EXTRAPOLATION_S, then assume that it has stopped."""
        return sighting.predict_bearing(
            min(arrival_s, sighting.stamp + MAX_EXTRAPOLATION_S + arrival_s - capture_s)
        )

    def _plan_move(self, bearing: Array, zoom: float, pose: Pose, fov_rad: Array) -> Move | None:
        duration_s = self._settings.response_s
        error_rad = np.clip(bearing, self._min_angles_rad, self._max_angles_rad) - pose[:2]
        zoom_error_log2 = math.log2(min(zoom, self.max_zoom, self._settings.max_zoom) / pose.zoom)
        error_ratio = max(np.abs(error_rad / fov_rad).max(), abs(zoom_error_log2))
        self._is_at_rest = error_ratio < (
            START_ERROR_RATIO if self._is_at_rest else STOP_ERROR_RATIO
        )
        if self._is_at_rest:
            return None
        now_s = max(self.pose_history.latest_stamp, self._stamp)
        target = Pose.from_array(np.append(pose[:2] + error_rad, pose.zoom * 2**zoom_error_log2))
        start = self._get_start_pose(pose, target, now_s)
        goal = self._limit_speed(start, target)
        goal_change = np.abs(np.subtract(goal, self._move.goal)) / (*fov_rad, goal.zoom)
        # Replanning at every frame slows the mount near its goal, which prevents overshoot under an
        # uncalibrated delay. Idle moves do not need that, and are sent once.
        if (
            self.target is None
            and now_s < self._move_end_s
            and goal_change.max() < STOP_ERROR_RATIO
        ):
            return None
        self._move, self._move_start_s = Move(goal, duration_s, start), now_s
        self._move_end_s = now_s + duration_s + self._settings.mount_delay_s
        return self._move

    def _get_start_pose(self, pose: Pose, target: Pose, now_s: float) -> Pose:
        """Return the setpoint that the previous move has reached.

        A controller would start each move from the measured pose. With servo lag, moves that are
        replaced at every frame would then reach only a fraction of their speed.
        """
        if now_s >= self._move_end_s:
            return pose
        lag_s = MAX_SERVO_LAG_S + self._settings.mount_delay_s
        velocity = np.subtract(self._limit_speed(pose, target), pose) / self._settings.response_s
        max_lead = np.abs(velocity) * lag_s
        lead = np.subtract(self._move.get_setpoint(now_s - self._move_start_s), pose)
        return Pose.from_array(pose + np.clip(lead, -max_lead, max_lead))

    def _limit_speed(self, start: Pose, target: Pose) -> Pose:
        """Return the pose toward `target` that one move from `start` reaches within the limits."""
        duration_s = self._settings.response_s
        offset_rad = np.subtract(target, start)[:2]
        max_offset_rad = math.radians(self._settings.max_speed) * duration_s
        offset_rad *= min(1, max_offset_rad / max(np.abs(offset_rad).max(), 1e-9))
        max_ratio = 2 ** (duration_s / ZOOM_DOUBLING_TIME_S)
        zoom = min(max(target.zoom, start.zoom / max_ratio), start.zoom * max_ratio)
        pan_rad, tilt_rad = (start[:2] + offset_rad).tolist()
        return Pose(pan_rad, tilt_rad, zoom)


def _compute_inspection_zoom(sighting: Sighting, pose: Pose, fov_rad: Array) -> float:
    """Return the zoom for INSPECTION_FILL_RATIO, reduced to keep an off-center object in view."""
    centered_extent_rad = 2 * np.abs(sighting.bearing - pose[:2]) + sighting.size_rad
    required_fov_rad = np.maximum(
        sighting.size_rad / INSPECTION_FILL_RATIO, 1.5 * centered_extent_rad
    )
    return max(1.0, float((fov_rad / np.maximum(required_fov_rad, 1e-6)).min()))
