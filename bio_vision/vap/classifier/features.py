"""The feature network's setting, and batched feature extraction."""

import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.setting_field import setting
from bio_vision.models.features import DEFAULT_FEATURE_NETWORK, FeatureNetwork
from bio_vision.models.runtime import RuntimeSettings

BATCH_SIZE = 5
"""Bounds the number of distinct input shapes. Each costs 6 MB, and as much time as twenty crops."""


class FeatureSettings(RuntimeSettings):
    feature_network: str = setting(
        DEFAULT_FEATURE_NETWORK,
        "The timm network that extracts features from crops: a hub id or a directory.",
    )


def extract_features(network: FeatureNetwork, crops: Image) -> Floats:
    """Return one feature row for each of at least one crop."""
    if len(crops) <= BATCH_SIZE:
        return network(crops)
    padded = np.resize(crops, (len(crops) + -len(crops) % BATCH_SIZE, *crops.shape[1:]))
    batches = np.split(padded, len(padded) // BATCH_SIZE)
    return np.vstack([network(batch) for batch in batches])[: len(crops)]
