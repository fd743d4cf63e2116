import functools
import http.server
import shutil
import socket
import threading

import numpy as np
import pytest

from bio_vision.asm3d.datasets import load_dataset, mnist_quickdraw
from bio_vision.core.errors import InputError


def test_mnist_has_the_papers_splits(data):
    digits = load_dataset("mnist", data)
    assert [len(digits.train), len(digits.validation), len(digits.test)] == [48000, 12000, 10000]


def test_quickdraw_is_tested_on_the_last_300_of_each_class_and_trained_on_none_of_them(data):
    drawings = load_dataset("quickdraw", data)
    for label, name in enumerate(drawings.test.classes):
        splits = drawings.train, drawings.validation, drawings.test
        split_images = [split.images[split.labels == label] for split in splits]
        assert len(split_images[-1]) == 300
        all_drawings = np.load(data / "quickdraw" / f"{name}.npy")
        assert np.array_equal(
            np.concatenate(split_images).reshape(all_drawings.shape), all_drawings
        )


def test_training_samples_are_class_balanced(data):
    train = load_dataset("quickdraw", data).train
    counts = np.bincount(train.labels[train.sample_indices(20000, np.random.default_rng(0))])
    assert counts == pytest.approx([2000] * 10, rel=0.1)


@pytest.mark.parametrize("name", ["mnist/t10k-labels-idx1-ubyte.gz", "quickdraw/cat.npy"])
@pytest.mark.parametrize(
    "corrupt", [lambda content: content[:999], lambda _: b"<html>", lambda _: b""]
)
def test_error_names_the_corrupt_file(data, tmp_path, name, corrupt):
    dataset = name.split("/")[0]
    shutil.copytree(data / dataset, tmp_path / dataset, copy_function=shutil.copyfile)
    (tmp_path / name).write_bytes(corrupt((data / name).read_bytes()))
    with pytest.raises(InputError, match=name):
        load_dataset(dataset, tmp_path)


@pytest.fixture
def server_url(data, tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=data)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(mnist_quickdraw, "MNIST_URL", f"{url}/mnist")
        monkeypatch.setattr(mnist_quickdraw, "QUICKDRAW_URL", f"{url}/quickdraw")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield url
        server.shutdown()


def test_download_is_cached(data, server_url, monkeypatch):
    downloaded = load_dataset("mnist")
    monkeypatch.setattr(mnist_quickdraw, "MNIST_URL", f"{server_url}/gone")
    assert np.array_equal(load_dataset("mnist").test.images, downloaded.test.images)
    assert np.array_equal(load_dataset("mnist", data).test.images, downloaded.test.images)


def test_only_the_start_of_each_quickdraw_file_is_downloaded(data, server_url, monkeypatch):
    monkeypatch.setattr(mnist_quickdraw, "QUICKDRAW_PER_CLASS", 800)
    test = load_dataset("quickdraw").test
    apples = np.load(data / "quickdraw/apple.npy")
    assert np.array_equal(test.images[test.labels == 0].reshape(300, -1), apples[500:800])


def test_a_failed_download_names_the_url_and_leaves_no_file(server_url, tmp_path, monkeypatch):
    monkeypatch.setattr(mnist_quickdraw, "MNIST_URL", f"{server_url}/gone")
    with pytest.raises(InputError, match=r"gone/train-images.*404.*--data"):
        load_dataset("mnist")
    assert not list(tmp_path.rglob("*.gz*"))


def test_download_without_a_network_names_the_cause_and_the_alternative(tmp_path, monkeypatch):
    def fail_to_resolve(*_):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", fail_to_resolve)
    monkeypatch.setattr(mnist_quickdraw, "MNIST_URL", "http://127.0.0.1/mnist")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"no network.*name resolution.*DIR/mnist/.*--data DIR"):
        load_dataset("mnist")
