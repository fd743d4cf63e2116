from itertools import islice

import cv2
import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from benchmarks.clips import Clip
from bio_vision import Pipeline
from bio_vision.core.crops import extract_crops
from bio_vision.core.errors import InputError
from bio_vision.core.records import Observations


@pytest.fixture(scope="module")
def pipeline():
    with Pipeline() as pipeline:
        yield pipeline


@pytest.mark.parametrize(
    ("image", "stamp", "cause"),
    [
        (None, 0, "not NoneType"),
        (np.zeros((8, 8), np.uint8), 0, r"shape \(8, 8\)"),
        (np.zeros((8, 8, 3)), 0, "not float64"),
        (np.zeros((0, 8, 3), np.uint8), 0, r"shape \(0, 8, 3\)"),
        (np.zeros((8, 8, 3), np.uint8), np.nan, "not nan"),
    ],
)
def test_invalid_frame_is_rejected_with_its_cause(pipeline, image, stamp, cause):
    with pytest.raises(InputError, match=cause):
        pipeline.update(image, stamp)


def test_update_limits_library_threads_and_restores_them(pipeline, monkeypatch):
    blas = ThreadpoolController().select(user_api="blas")
    [numpy_blas] = (each for each in blas.lib_controllers if "numpy" in each.filepath)
    counts_in_update = []

    def get_thread_counts():
        return cv2.getNumThreads(), numpy_blas.num_threads

    def record_counts_and_fail(*_):
        counts_in_update.append(get_thread_counts())
        raise RuntimeError

    monkeypatch.setattr(pipeline.attention, "update", record_counts_and_fail)
    cv2.setNumThreads(3)
    try:
        with blas.limit(limits=2):
            with pytest.raises(RuntimeError):
                pipeline.update(np.zeros((8, 8, 3), np.uint8), 0)
            assert (counts_in_update, get_thread_counts()) == ([(1, 1)], (3, 2))
    finally:
        cv2.setNumThreads(1)


def test_refit_lowers_classification_error_on_later_frames_of_a_real_clip(pipeline, data):
    clip = Clip.read(data / "video" / "CAVIAR-Walk3a")
    later_truth = clip.truth[clip.truth[:, 0] >= 280][::4]  # Not the person in the training frames.
    people = [extract_crops(clip.images[int(row[0])], row[None, 2:6])[0] for row in later_truth]
    # Negatives: the same boxes in the clip's median image, which has no people.
    background = np.median(clip.images[::40], 0).astype(np.uint8)
    crops = np.vstack([people, extract_crops(background, later_truth[:, 2:6])])
    is_person = np.arange(len(crops)) < len(people)
    scores = np.zeros((len(crops), len(pipeline.labels)))
    observations = Observations.from_boxes(
        np.ones((len(crops), 4)), scores, clip.size, crop_index=range(len(crops))
    )

    def compute_error():
        predicted_classes = pipeline.classifier.update(observations, crops).svm_class
        return ((predicted_classes == pipeline.labels.index("person")) != is_person).mean()

    initial_error = compute_error()
    for image, stamp in islice(clip, 170):
        pipeline.update(image, stamp)
    assert pipeline.classifier.svm.site_classes.size
    assert compute_error() < 0.8 * initial_error
