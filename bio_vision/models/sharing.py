"""One copy of a network for all the cameras in a process."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from bio_vision.core.arrays import Array, Image
from bio_vision.models.network import Network


class _LockedNetwork:
    def __init__(self, network: Network) -> None:
        self.metadata, self._network, self._lock = network.metadata, network, threading.Lock()

    def __call__(self, images: Image) -> list[Array]:
        with self._lock:
            return self._network(images)

    def count_gflop(self, input_shape: tuple[int, ...]) -> float:
        with self._lock:
            return self._network.count_gflop(input_shape)


_loaded_networks: WeakValueDictionary[Hashable, _LockedNetwork] = WeakValueDictionary()
_load_locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)


def get_shared_network(identity: Hashable, load: Callable[[], Network]) -> Network:
    """The network for `identity`. Calls are serialized; it is freed with its last reference."""
    # Background workers get their own copy, so that a refit does not block the frames.
    key = identity, threading.current_thread() is threading.main_thread()
    with _load_locks[key]:
        if (network := _loaded_networks.get(key)) is None:
            network = _loaded_networks[key] = _LockedNetwork(load())
        return network
