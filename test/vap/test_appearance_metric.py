"""Galleries and the learned metric, on synthetic embeddings."""

import numpy as np

from bio_vision.vap.tracker.appearance_metric import Whitening
from bio_vision.vap.tracker.gallery import Gallery

AXES = np.eye(8, dtype=np.float32)


def make_gallery(embeddings, qualities=None):
    gallery = Gallery()
    for embedding, quality in zip(embeddings, qualities or [1] * len(embeddings), strict=True):
        gallery.add_view(embedding, quality)
    return gallery


def test_gallery_prefers_recent_views_unless_they_are_occluded():
    embeddings = AXES[[0, 0, 0, 1, 1, 1]]
    assert make_gallery(embeddings).mean.argmax() == 1
    assert make_gallery(embeddings, [1, 1, 1, 0.2, 0.2, 0.2]).mean.argmax() == 0


def test_whitening_ignores_a_direction_in_which_every_object_varies():
    pose = 2 * AXES[7]
    whitening = Whitening([make_gallery([axis + pose, axis - pose]) for axis in AXES[:4]])
    query, same, other = embeddings = np.array([AXES[0] + pose, AXES[0] - pose, AXES[1] + pose])
    assert query @ same < query @ other
    query, same, other = whitening.apply(embeddings)
    assert query @ same > 0.8 > 0 > query @ other
