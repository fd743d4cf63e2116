"""The tracker's user settings, and its tuned parameters (see `benchmarks.tracking.fit`)."""

from dataclasses import dataclass

from bio_vision.core.setting_field import setting
from bio_vision.models.reid import ReidSettings

STATIC_TIMEOUT_FACTOR = 10
"""The multiple of `lost_after_s` for which an object that never moved keeps its id."""


class ObjectFileSettings(ReidSettings):
    report_score: float = setting(
        0.5, "An object is reported once it is this likely to be there.", low=0.001, high=0.99
    )
    task: str = setting(
        "",
        "The classes that matter, with commas between. Attention and thresholds favour them. "
        "It can be changed on the tracker while it runs.",
    )
    lost_after_s: float = setting(
        4.0,
        "How long a moving object can be hidden or out of view and keep its id. "
        "One at rest has ten times that.",
        low=0,
        high=600,
        unit="s",
    )
    max_distance: float = setting(
        1.6,
        "The SVM's word on a crop is ignored if its Mahalanobis distance to every class is above "
        "this. Examples of a class lie at about 1.",
        low=0,
    )


@dataclass(frozen=True)
class TrackerConfig:
    """Lengths are relative to a box's size, and process noise is for each root second."""

    # Kalman filter
    detection_std: float = 0.042
    """Error of a detection with a score of 1. It doubles towards a score of 0."""
    blob_std: float = 0.06
    """Error of a second's worth of motion blobs."""
    flow_position_std: float = 0.08
    """Drift of a moving box that optical flow carries."""
    coast_position_std: float = 0.25
    """Drift of a moving box that only its velocity carries."""
    size_std: float = 0.12
    """Drift of a moving box's width and height."""
    velocity_std: float = 0.5
    """Drift of the velocity, in sizes a second."""
    flow_velocity_std: float = 0.15
    """Error of the velocity that a second of optical flow measures."""
    growth_noise_ratio: float = 0.6
    """Noise of the growth rate, relative to that of the velocity."""
    min_moved_distance: float = 0.3
    """An object has moved once it is this far from where it was first seen."""

    # Appearance
    min_flow_similarity: float = 0.75
    """Optical flow is rejected where the box is less similar to the track's template."""
    template_time_s: float = 1.5
    """Time constant of the appearance template."""

    # Association; costs are negative log likelihoods.
    max_association_cost: float = 8.5
    association_position_std: float = 0.15
    association_size_std: float = 0.25
    """Of the logarithm of width and height."""
    appearance_weight: float = 29.3
    """Cost of a Bhattacharyya coefficient of 0."""
    class_weight: float = 3.0
    """Cost of disjoint class scores."""

    # Re-identification
    max_position_logit: float = 5.0
    """The most that position and size add to the log odds of a known object against a new one."""
    reid_weight: float = 14.0
    """Log likelihood ratio of identical embeddings."""
    even_whitened_similarity: float = 0.22
    """As `reid_similarity`, after whitening."""
    reid_window_s: float = 1.0
    """For this long after its birth, an occlusion or a gap, a track's id may be corrected."""

    # Existence
    min_birth_ratio: float = 0.5
    """A detection opens an object file at this fraction of `report_score`. Below half
    of that a track is not propagated, and a tentative one ends."""
    rise_rate: float = 0.6
    """The fraction by which the detector logit approaches a higher observation."""
    evidence_time_s: float = 0.45
    """Time constant with which it approaches lower observations and misses, and that of motion."""
    max_fall_rate: float = 0.35
    """The largest such step of a single observation, as a fraction."""
    miss_logit: float = -3.0
    """The observation that a missed detection counts as."""
    peak_weight: float = 0.6
    """Weight of the highest detector logit so far, so that weak detections sustain a track."""
    motion_logit: float = 2.0
    """Evidence from a motion blob that keeps matching the track."""
    max_position_std: float = 0.3
    """Position error at which the box is as likely off its object as on it."""
    min_visible_ratio: float = 0.351
    """An object with less of its box inside the image has left."""

    # Detection priority
    tentative_priority: float = 0.4
    """Loss a second of a track whose existence or class is undecided."""
    min_classified_score: float = 0.7
    """A moving object with a lower detector score is shown to the detector enlarged."""
    site_saving: float = 0.4
    """The fraction of a track's priority that a full match with the site's examples removes."""

    # Class decision
    rank_decay: float = 0.993
    """An observation's rank is multiplied by this with each newer one, so early errors expire."""
