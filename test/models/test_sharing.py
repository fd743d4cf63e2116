import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from bio_vision.models import runtime, sharing
from bio_vision.models.features import _build_export_spec
from bio_vision.vap.classifier.features import FeatureSettings


def test_cameras_share_a_network_get_their_own_outputs_and_free_it(monkeypatch):
    loaded = []

    class Counted(runtime.OpenVinoNetwork):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            loaded.append(weakref.ref(self))

    def load(_):
        name = FeatureSettings().feature_network
        return runtime.load_network(
            "feature network", name, partial(_build_export_spec, name), "cpu"
        )

    monkeypatch.setattr(runtime, "OpenVinoNetwork", Counted)
    monkeypatch.setattr(sharing, "_loaded_networks", weakref.WeakValueDictionary())
    crops = np.random.default_rng(0).integers(0, 256, (4, 2, 96, 96, 3), np.uint8)
    with ThreadPoolExecutor(4) as pool:
        networks = list(pool.map(load, range(4)))
        together = list(pool.map(lambda network, each: network(each), networks, crops))
    assert len(loaded) == 1
    np.testing.assert_array_equal(together, [networks[0](each) for each in crops])
    del networks
    assert loaded[0]() is None
