import cv2
import numpy as np
import pytest
import skimage.data
from sklearn.metrics import balanced_accuracy_score

from bio_vision.core.labels import get_naturalness
from bio_vision.vap.classifier.gist import Gist, compute_gist_descriptors
from training.miniplaces import Split

FILTERS = [
    (frequency, np.pi * orientation / orientation_count)
    for frequency, orientation_count in [(0.02, 8), (0.08, 8), (0.32, 4)]
    for orientation in range(orientation_count)
]


def test_descriptor_matches_filtering_at_full_size():
    crop = cv2.resize(skimage.data.astronaut(), (96, 96), interpolation=cv2.INTER_AREA)
    planes = np.moveaxis(crop - crop.mean((0, 1)), -1, 0)
    spectrum = np.fft.fft2(planes / (planes.std() + 4))
    x, y = np.meshgrid(np.fft.fftfreq(96), np.fft.fftfreq(96))
    expected = []
    for frequency, angle in FILTERS:
        distance = np.hypot(x - frequency * np.cos(angle), y - frequency * np.sin(angle))
        response = np.fft.ifft2(spectrum * np.exp(-0.5 * (distance / (0.3 * frequency)) ** 2))
        expected.append(np.abs(response).reshape(3, 4, 24, 4, 24).mean((2, 4)))
    error = compute_gist_descriptors(crop[None])[0] / np.stack(expected, 1).reshape(960) - 1
    assert np.abs(error).mean() < 0.03


@pytest.mark.parametrize("filter_index", [8, 11, 14, 16, 19])
def test_stripes_excite_their_own_colour_filter_and_block(filter_index):
    frequency, angle = FILTERS[filter_index]
    y, x = np.mgrid[:24, :24]
    crop = np.full((96, 96, 3), 128, np.uint8)
    phase = 2 * np.pi * frequency * (x * np.cos(angle) + y * np.sin(angle))
    crop[24:48, 48:72, 2] = 128 + 100 * np.sin(phase)
    assert np.unravel_index(compute_gist_descriptors(crop[None]).argmax(), (3, 20, 4, 4)) == (
        2,
        filter_index,
        1,
        2,
    )


@pytest.mark.parametrize("count", [0, 2])
def test_blank_crops_and_empty_batch_give_valid_probabilities(count):
    probabilities = Gist()(np.zeros((count, 96, 96, 3), np.uint8))
    assert (probabilities.shape, probabilities.dtype) == ((count,), np.float32)
    assert ((probabilities > 0) & (probabilities < 1)).all()


def test_svm_classifies_validation_objects(data):
    val = Split.read(data, "val")
    naturalness = get_naturalness(tuple(val.names))
    objects = np.flatnonzero(val.is_large & (naturalness != 0))[::3]
    is_natural = Gist()(val.read_crops(objects)) > 0.5
    assert balanced_accuracy_score(naturalness[objects] > 0, is_natural) > 0.7
