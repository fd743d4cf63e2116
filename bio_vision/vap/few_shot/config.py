"""The user setting of taught classes, and the tuned parameters of their detection."""

from dataclasses import dataclass

from bio_vision.core.setting_field import setting
from bio_vision.vap.classifier.features import FeatureSettings


class FewShotSettings(FeatureSettings):
    text_model: str = setting(
        "google/siglip-base-patch16-224",
        "The SigLIP model for the classes that are taught by text: a hub id or a directory. It is "
        "loaded only if there is such a class.",
    )


@dataclass(frozen=True)
class MatchingConfig:
    """The dense detector. Lengths are in pixels of the network's input."""

    component_count: int = 80
    """The principal components of the features that whitening retains."""
    variance_floor: float = 0.3
    generic_weight: float = 0.2
    """The weight of ordinary photos in the statistics, relative to the site's."""
    color_weight: float = 3.0
    background_cell_count: float = 30_000
    """The site's statistics decay by a factor of e over this many sampled cells."""
    mean_discount: float = 0.3
    """The fraction of the bins' mean that is subtracted from each, which sharpens a match."""
    rotation_gain: float = 0.9
    log_aspect_std: float = 1.2
    """A score falls with the error of the box's log aspect ratio, as a Gaussian of this width."""
    log_aspect_step: float = 0.6
    """Between the shapes of the sliding windows."""
    window_sides_px: tuple[float, ...] = (48, 60, 76)
    window_step_ratio: float = 0.22
    coarse_component_count: int = 48
    """The components that the sliding windows of a tile use."""
    max_peak_count: int = 12
    peak_ratio: float = 0.8
    """A window is refined if it has this fraction of the required score."""
    refinement_steps: tuple[float, ...] = (0.14, 0.14, 0.07, 0.07)
    size_reward: float = 0.1
    """Refinement's gain for each unit of log size, since a part of an object also matches."""
    min_measurable_ratio: float = 0.85
    """A box with less of its area inside the image keeps its size."""
    distance_penalty: float = 0.5
    """The score that a match loses at a distance of one region's size from the predicted box."""
    recent_weight: float = 0.5
    """The weight of an object's recent appearance in locating it. It has none in the score."""


@dataclass(frozen=True)
class SearchConfig:
    """The schedule of the dense detector. Areas are in pixels of the network's input."""

    min_score: float = 0.44
    """The score that a new object needs."""
    full_detail_side_px: float = 40
    detail_penalty: float = 0.12
    """A new object needs this much more for each halving of its side below the former."""
    min_bonus: float = 0.04
    max_bonus: float = 0.16
    """Hysteresis: a bonus is added to the score of an object that has been found before. It grows
    with the excess of the object's best score over `min_score`."""
    score_slope: float = 20.0
    """Converts a score's excess over `min_score` to a probability."""
    replacement_margin: float = 0.05
    """A tile's match replaces a target's box if its score is higher by this."""
    min_peak_ratio: float = 0.66
    """A target whose best score is below this fraction of another's of its class is dropped."""
    recent_rate: float = 0.3
    miss_timeout_s: float = 1.5
    weak_timeout_s: float = 3.0
    """A target ends once it has depended on more than half of the bonus for this long."""

    mean_area: float = 10_000
    """The budget for each frame, which tracking and discovery share."""
    loss_area: float = 40_000
    """The same, while an object has just been lost."""
    max_tracking_area: float = 30_000
    """Tracking may exceed the budget up to this, for an erratic object or for many."""
    min_discovery_area: float = 4_000
    burst_area: float = 400_000

    object_side_px: float = 54
    """A region around an object is scaled so that the object has this mean side."""
    min_side_px: float = 12
    """In image pixels."""
    min_visible_ratio: float = 0.3
    search_margin: float = 0.35
    max_margin: float = 2.0
    """With `search_margin`, relative to the object's mean side."""
    retry_ratio: float = 0.75
    """Below this fraction of the last score, the search is repeated with `max_margin`."""
    max_travel: float = 0.5
    """The intended distance between two matches, relative to the mean side."""
    max_error: float = 0.1
    """The intended distance from a prediction to the next match, relative to the mean side."""
    max_interval_s: float = 0.4

    max_level_area: float = 1.3e6
    min_level_side_px: float = 64
    max_tile_side_px: int = 352
    tile_overlap_px: int = 64
    tile_interval_s: float = 0.4
    tracking_tile_interval_s: float = 2.0
    """While all known objects are being found, so that tokens are saved for a loss."""
    recent_tile_weight: float = 4.0
    """The priority of the tile in which a class was found last."""
    static_weight: float = 0.02
    """The priority of a tile that has not changed since its last search."""
    check_interval_s: float = 0.5
    """Between the first two checks of a track of another class. It then doubles."""
    check_weight: float = 3.0


@dataclass(frozen=True)
class TextConfig:
    generic_margin: float = 3.0
    """The logit by which a text must exceed "an object", which stands for none of these."""
    min_logit: float = -4.0
    """A crop with a lower logit for a text does not match it."""
    rival_margin: float = -1.0
    """The logit by which a text must exceed each of COCO's classes, which may include it."""
    calls_per_frame: float = 1 / 30
    """The image encoder's mean budget."""
    burst_call_count: int = 8
    """The most calls that can be saved up, which is also the limit for a photo."""
    max_attempt_count: int = 2
    """The number of calls for one object."""
    min_side_px: int = 20
    size_change_ratio: float = 1.25
    """An object whose area changes by this factor is entering the view, or approaching."""
    settling_time_s: float = 0.25
    """An object is named once its area has been constant for this long."""
    retry_area_ratio: float = 1.5
    """An object is named again when its area exceeds that at the last call by this factor."""
    untracked_timeout_s: float = 30.0
    """How long the result for a box without a track is retained."""
    prominent_area_ratio: float = 0.02
    prominent_aspect: float = 3.0
    """A box with a low score that is smaller, or more elongated, gets only surplus calls."""
    saliency_interval_s: float = 1.0
    saliency_score: float = 0.15
    """The rank of a salient box among the detector's scores."""
    verification_interval_s: float = 0.5
    min_feature_cosine: float = 0.5
    """A box loses its name when its features are less similar to those of the named crop."""
    min_example_cosine: float = 0.7
    """A crop that the encoder has not seen takes the name of an example that is this similar."""
    example_probability: float = 0.7
    """The score of such a name. It is below `mining.MIN_TEXT_SCORE`, so it yields no example."""
    example_interval_s: float = 1.0
    """Between two comparisons of one object with the examples."""
    max_recent_count: int = 64
    """The encoder's results that are retained as examples within a stream."""
    max_stored_count: int = 32
    """The examples of each class that are loaded from the memory."""
