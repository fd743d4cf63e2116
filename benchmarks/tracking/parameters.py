"""The tuned parameters of attention and the tracker, as one flat dictionary."""

from dataclasses import asdict

from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.tracker.config import TrackerConfig

type Parameters = dict[str, float]

DEFAULT_PARAMETERS: Parameters = asdict(AttentionConfig()) | asdict(TrackerConfig())


def build_configs(parameters: Parameters) -> tuple[AttentionConfig, TrackerConfig]:
    """The defaults, overridden by `parameters`."""
    attention_names = asdict(AttentionConfig())
    return (
        AttentionConfig(**{n: v for n, v in parameters.items() if n in attention_names}),
        TrackerConfig(**{n: v for n, v in parameters.items() if n not in attention_names}),
    )
