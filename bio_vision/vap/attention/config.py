"""Attention's user settings, and its tuned parameters (see `benchmarks.tracking.fit`)."""

from dataclasses import dataclass

from bio_vision.core.limits import MAX_OBJECT_COUNT
from bio_vision.core.setting_field import setting
from bio_vision.models.detector import DetectorSettings
from bio_vision.models.reid import ReidSettings
from bio_vision.vap.few_shot.config import FewShotSettings
from bio_vision.vap.object_model.config import LearningSettings


class SaliencySettings(DetectorSettings):
    cpu_budget: float | None = setting(
        None,
        "The most CPU time to spend, as a share of what the detector on every frame would take. "
        "By default it follows the detector's cost: the larger the network, the smaller the share.",
        low=0.05,
        high=1,
    )


class AttentionSettings(SaliencySettings, FewShotSettings, ReidSettings, LearningSettings):
    max_proposals: int = setting(
        300,
        "The most boxes that one frame passes on. The weakest go first.",
        low=1,
        high=MAX_OBJECT_COUNT,
    )
    ignore: str = setting(
        "",
        "Regions that are painted out before anything looks at the image, with semicolons between. "
        "Each is left, top, right, bottom, as shares of the image: `0,0,1,0.2` is the top fifth.",
    )


@dataclass(frozen=True)
class AttentionConfig:
    """Sizes are relative to a box's mean side unless a name gives another unit."""

    # Camera motion
    camera_inlier_px: float = 0.6
    """Residual at the work level below which a point fits the camera's motion, or is static."""
    min_camera_inlier_ratio: float = 0.7
    """With fewer inliers there is parallax, and the background model is not used."""

    # Background model
    foreground_threshold: float = 20.0
    """Difference from the background, in 8-bit levels, of a foreground pixel without noise."""
    change_threshold: float = 11.9
    """Difference between consecutive frames, in 8-bit levels, of a changing pixel."""
    background_time_s: float = 2.0
    """Time constant of the background model."""
    absorption_time_s: float = 0.25
    """That for static foreground outside tracks, and for all pixels under a moving camera."""
    min_blob_area_ratio: float = 3e-4
    """The smallest motion blob, as a fraction of the image."""
    min_blob_iou: float = 0.3
    """A blob that overlaps a single track at least this much is a measurement of it."""

    # Optical flow
    flow_core_ratio: float = 0.62
    """The central part of a box's width and height that holds the flow points."""
    flow_tolerance_px: float = 3.6
    """Tolerance of the forward-backward check and of the consensus, in tile pixels for each root
    second between the frames, since objects deform."""
    full_confidence_inlier_ratio: float = 0.25
    """The fraction of consistent points at which flow confidence is 1."""
    off_object_weight: float = 0.154
    """Weight of a flow point or color sample that appears to lie on the background."""
    min_late_similarity: float = 0.85
    """A late detection is dropped if its appearance after propagation is less similar."""
    late_error_rate: float = 0.08
    """Standard error that propagation adds to a late detection, for the root of each side moved."""
    late_bias_logit: float = 2.0
    """Subtracted from the logit of a late detection that has moved by its side or more."""

    # Detector scheduler
    detectable_side_px: float = 26.0
    """The mean side, in network input pixels, at which an object's detectability is 0.5."""
    accurate_side_px: float = 42.0
    """That at which a call removes half of the loss of a track with a high score."""
    unclassified_side_px: float = 120.0
    """That for a moving object that the detector has not classified."""
    full_weight_side_ratio: float = 0.11
    """The loss of an object below this fraction of the image's mean side shrinks with its area."""
    region_margin: float = 0.3
    """Context around a track in a detector region."""
    coverage_bonus: float = 2.0
    """Once some call is worth its price, gains count this many times, which favors one wide call
    over several narrow ones."""
    min_price: float = 0.18
    """Loss that a call must remove for each unit of cost, with a full bucket and a budget of 1."""
    discovery_weight: float = 0.8
    """Loss from a whole image of one object size that has gone unsearched for a second."""
    static_activity: float = 0.01
    """The rate at which a search becomes outdated where no pixel changes, against 1 elsewhere."""

    search_bias_logit: float = 0.28
    """Subtracted from a score's logit, times the root of the number of other calls in the last
    second. Repeated calls find higher scores than the one on which the detector was calibrated."""
    small_bias_logit: float = 1.2
    """The most that is added to that for a box far smaller than the scene's objects, of which an
    image offers more candidates."""

    # Fixation
    crop_interval_s: float = 1.0
    """Interval between the classifier's crops of a moving track, and between saccades."""
