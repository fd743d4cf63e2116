"""Compares embeddings on labelled boxes: each person's last third against everyone's first."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from benchmarks.clips import Clip
from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.boxes import clip_boxes, compute_areas, compute_ioa, compute_sizes
from bio_vision.core.crops import extract_views
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.models.features import FeatureNetwork
from bio_vision.models.reid import BACKBONE, ReidNetwork, ReidSettings
from bio_vision.vap.attention.appearance import compute_appearance
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.classifier.features import extract_features
from bio_vision.vap.tracker.appearance_metric import Whitening
from bio_vision.vap.tracker.gallery import Gallery

MAX_OVERLAP, MIN_VISIBLE_RATIO, MIN_HEIGHT_PX = 0.3, 0.8, 50
VIEWS_PER_THIRD = 4
FALSE_MATCH_RATE = 0.02

type Embedder = Callable[[Image], Floats]


@cache
def load_embedders() -> dict[str, Embedder]:
    import torch
    from transformers import AutoModel

    from bio_vision.models.normalize import Normalize

    torch.set_num_threads(1)
    dino = AutoModel.from_pretrained("facebook/dinov2-small")
    normalize = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    mobilenet = FeatureNetwork(BACKBONE, "cpu")

    def embed_by_dino(views: Image) -> Floats:
        images = torch.tensor(np.array([cv2.resize(view, (56, 112)) for view in views]))
        with torch.no_grad():
            return dino(normalize(images.float())).pooler_output.numpy()

    def embed_by_color(views: Image) -> Floats:
        box, config = np.array([[0, 0, *views.shape[1:3]]]), AttentionConfig()
        frames = (PreprocessedFrame.from_image(view, 0) for view in views)
        return np.vstack([compute_appearance(frame, None, box, config) for frame in frames])

    return {
        "color histogram": embed_by_color,
        "MobileNetV3, last layer": lambda views: extract_features(mobilenet, views),
        "DINOv2-small": embed_by_dino,
        "built-in": ReidNetwork(ReidSettings()),
    }


def collect_views(clip: Clip) -> list[tuple[Image, Image]]:
    """For each person: unoccluded views from the first third of those, and from the last."""
    truth, rows = clip.truth, []
    for index in range(len(clip.images)):
        frame_rows = truth[(truth[:, 0] == index) & (truth[:, 6] == 1)]
        boxes = frame_rows[:, 2:6]
        is_usable = compute_ioa(boxes, boxes).sum(1) - 1 < MAX_OVERLAP
        visible_ratios = compute_areas(clip_boxes(boxes, clip.size)) / compute_areas(boxes)
        is_usable &= visible_ratios > MIN_VISIBLE_RATIO
        rows.append(frame_rows[is_usable & (compute_sizes(boxes)[:, 1] >= MIN_HEIGHT_PX)])
    usable = np.vstack(rows)

    def sample_views(part: Array) -> Image:
        part = part[np.linspace(0, len(part) - 1, VIEWS_PER_THIRD, dtype=int)]
        return np.vstack([extract_views(clip.images[int(r[0])], r[None, 2:6]) for r in part])

    people = [usable[usable[:, 1] == person] for person in np.unique(usable[:, 1])]
    thirds = [np.array_split(each, 3) for each in people if len(each) >= clip.rate_hz]
    return [(sample_views(first), sample_views(last)) for first, _, last in thirds]


def score_embedder(views: list[tuple[Image, Image]], embed: Embedder) -> dict[str, float]:
    """The percentage of late views that match their person, at FALSE_MATCH_RATE."""
    embeddings = np.array([embed(np.vstack(pair)) for pair in views])
    embeddings /= np.linalg.norm(embeddings, axis=2, keepdims=True)
    early, late = np.split(embeddings, 2, axis=1)
    galleries = [Gallery() for _ in views]
    for gallery, rows in zip(galleries, early, strict=True):
        for row in rows:
            gallery.add_view(row, 1)
    queries, references, whitening = np.vstack(late), early.mean(1), Whitening(galleries)
    is_same = np.eye(len(views), dtype=bool).repeat(VIEWS_PER_THIRD, 0)
    similarities = {
        "plain": queries @ references.T,
        "whitened": whitening.apply(queries) @ whitening.apply(references).T,
    }
    return {
        name: 100
        * float((each[is_same] > np.quantile(each[~is_same], 1 - FALSE_MATCH_RATE)).mean())
        for name, each in similarities.items()
    }
