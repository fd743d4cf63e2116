import gc
import os
from pathlib import Path

import pytest

from bio_vision.core.threads import limit_library_threads
from bio_vision.models import runtime
from bio_vision.models.hub import limit_hub_timeout
from bio_vision.models.model_cache import get_cache_directory

# OpenCV reads this at the first video of a process, which a test may open before the package does.
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
# ONNX Runtime reads this at its import, and tests import it before the package does.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Each xdist worker has one core, where the idle threads of torch and of subprocesses would spin.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

SLOW_DIRECTORIES = ("examples", "nodes", "models", "learning", "cli")
"""These run first, so that no worker ends with a long file while the other is idle."""

DATA_DIRECTORY = Path(
    os.environ.get("BIO_VISION_DATA", Path(__file__).parents[2] / "shared" / "data")
)


def pytest_configure():
    limit_library_threads()
    limit_hub_timeout()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collection imports millions of objects, which the garbage collector need never visit."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    def get_rank(item):
        directory_name = item.nodeid.removeprefix("test/").partition("/")[0]
        return (*SLOW_DIRECTORIES, directory_name).index(directory_name)

    items.sort(key=get_rank)


@pytest.fixture(scope="session", autouse=True)
def retain_pretrained_networks():
    """Loads each network of the user's model cache once, instead of once for each test."""
    get_shared_network, cache_directory = runtime.get_shared_network, get_cache_directory()
    networks = set()

    def get_retained_network(identity, load):
        network = get_shared_network(identity, load)
        model_directory, device = identity
        if model_directory.parent == cache_directory and device == "auto":
            networks.add(network)
        return network

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtime, "get_shared_network", get_retained_network)
        yield


@pytest.fixture(scope="session")
def data():
    """The directory of real clips and photos. Tests that need it are skipped where it is absent."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("set BIO_VISION_DATA to the directory of development data")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def recorded_views(tmp_path_factory):
    from test.asm3d.recorded import write_recorded_views

    return write_recorded_views(tmp_path_factory.mktemp("views"))
