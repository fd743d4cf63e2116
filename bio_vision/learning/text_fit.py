"""Builds the linear classifier over SigLIP embeddings for the classes that are taught by text."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bio_vision.core.arrays import Floats
from bio_vision.core.errors import InputError
from bio_vision.core.labels import add_article, get_coco_labels, resolve_synonym
from bio_vision.core.records import Labels
from bio_vision.memory.contents import Contents
from bio_vision.models.features import FeatureNetwork
from bio_vision.models.image_text import ImageEncoder, embed_texts
from bio_vision.vap.classifier.features import extract_features
from bio_vision.vap.few_shot.config import FewShotSettings, TextConfig
from bio_vision.vap.few_shot.model import MAX_USER_CLASS_COUNT, FewShotModel, find_column

GENERIC_TEXT = "an object"
MAX_TEXT_LENGTH = 200


def parse_text(text: str) -> str:
    """Normalize the white space of a user's description, or raise InputError."""
    text = " ".join(text.split())
    if not text or not text.isprintable():
        raise InputError(f"{text!r} cannot describe a class: it is blank or not printable")
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"a text has at most {MAX_TEXT_LENGTH} characters, not {len(text)}")
    return text


def compute_text_weights(texts: Mapping[str, str], settings: FewShotSettings) -> Floats:
    """A row for each of `texts`, by label, and then rows that the best of them must exceed.

    Raises:
        InputError: `settings.text_model` cannot be loaded.
    """
    config, labels = TextConfig(), set(map(resolve_synonym, texts))
    rivals = [add_article(name) for name in get_coco_labels() if name not in labels]
    weights = embed_texts(settings.text_model, [*texts.values(), *rivals, GENERIC_TEXT])
    weights = np.vstack([weights, np.zeros_like(weights[:1])])
    weights[len(texts) :, -1] += [
        *[config.rival_margin] * len(rivals),
        config.generic_margin,
        config.min_logit,
    ]
    return weights


def prepare_text_model(texts: Mapping[str, str], settings: FewShotSettings) -> None:
    """Download, convert and cache all that `texts` need, or raise InputError."""
    compute_text_weights(texts, settings)
    ImageEncoder(settings.text_model, settings.device)


def mask_photo_labels(texts: Mapping[str, str], labels: Labels) -> Labels:
    """`labels`, with an empty name in each user slot whose class has no text."""
    columns = {find_column(label, labels) for label in texts}
    first_slot = len(labels) - MAX_USER_CLASS_COUNT
    return tuple(
        label if column < first_slot or column in columns else ""
        for column, label in enumerate(labels)
    )


def add_text_classes(
    model: FewShotModel, contents: Contents, settings: FewShotSettings
) -> FewShotModel:
    """Return `model` with the embeddings of the texts, and the features of their mined examples."""
    texts, labels = contents.texts, model.labels
    if not texts:
        return model
    model = replace(
        model,
        text_columns=np.array([find_column(label, labels) for label in texts], np.int64),
        text_embeddings=compute_text_weights(texts, settings),
    )
    # A detector class is left to the SVM, since its examples need not match the text.
    examples = [
        example
        for label in filter(None, mask_photo_labels(texts, labels)[-MAX_USER_CLASS_COUNT:])
        for example in contents.list_mined_examples(label)[-TextConfig.max_stored_count :]
    ]
    if not examples:
        return model
    network = FeatureNetwork(settings.feature_network, settings.device)
    features = extract_features(network, np.array([each.crop for each in examples]))
    return replace(
        model,
        text_example_columns=np.array([find_column(each.label, labels) for each in examples]),
        text_example_features=features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-9),
    )
