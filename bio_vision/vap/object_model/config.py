"""The setting that enables learning, and the tuned parameters of the per-object models."""

from dataclasses import dataclass

from bio_vision.core.setting_field import SettingGroup, setting


class LearningSettings(SettingGroup):
    learn: bool = setting(
        True,
        "Whether to learn from the site, and a model of each tracked object. If not, a memory is "
        "still used and can be taught.",
    )


@dataclass(frozen=True)
class ObjectModelConfig:
    """Distances are relative to the object's width and height."""

    min_detection_score: float = 0.3
    """A detection with a lower score is not learned."""
    max_new_model_count: int = 12
    """For one result of the detector."""
    link_iou: float = 0.6
    """A detection and a track that overlap less are not taken for one object."""
    min_identity_score: float = 0.45
    """With this score, a detection of another class is the track's object, misclassified."""

    color_weight: float = 0.5
    """The weight of the color likelihood in a score. The template's correlation has the rest."""
    distance_penalty: float = 0.1
    """The score that a match loses at a distance of 1 from the propagated box."""
    min_score: float = 0.65
    min_distractor_margin: float = 0.1
    """A match must also exceed by this the best score that the detection's surroundings had."""
    min_jump_distance: float = 0.2
    min_jump_gain: float = 0.25
    """A match replaces the propagated box if it is this far from it, and scores this much more."""
    max_rival_iou: float = 0.15
    """A box that overlaps another confirmed track of its class by more is ambiguous."""

    max_search_count: int = 2
    """In one frame."""
    check_interval_s: float = 0.3
    """Between the searches for a moving object that optical flow follows."""
    erratic_time_s: float = 0.25
    """After a match has replaced its box, an object is searched for in each frame for this long."""
    erratic_motion_weight: float = 0.25
    """The fraction of the predicted shift by which the search for such an object is moved."""
    min_flow_confidence: float = 0.6
    max_failure_count: int = 3
    """An object with less flow confidence is searched for in each frame, until this many fail."""

    miss_weight: float = 0.2
    match_timeout_s: float = 0.35
    """For this long after a match on foreground, a missed detection has `miss_weight`."""
    match_std: float = 0.15
    """Such a match limits the standard error of the box to about this."""
