import numpy as np
import pytest

from bio_vision.vap.classifier.features import BATCH_SIZE, extract_features


@pytest.mark.parametrize("crop_count", [1, BATCH_SIZE, BATCH_SIZE + 1, 3 * BATCH_SIZE - 1])
def test_each_crop_gets_its_row_from_batches_of_one_size(crop_count):
    batch_sizes = set()

    def network(crops):
        batch_sizes.add(len(crops))
        return crops.reshape(len(crops), -1)

    crops = np.arange(crop_count * 12).reshape(-1, 2, 2, 3)
    assert np.array_equal(extract_features(network, crops), crops.reshape(crop_count, -1))
    assert batch_sizes == {min(crop_count, BATCH_SIZE)}
