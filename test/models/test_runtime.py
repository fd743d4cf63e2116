import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

from bio_vision.core.errors import InputError
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.models.devices import should_use_cuda
from bio_vision.models.features import FeatureNetwork
from bio_vision.models.load_errors import describe_error

CROPS = np.full((1, 96, 96, 3), 200, np.uint8)

# No `__main__` guard, as in many a user's script.
SCRIPT = """
import sys
import numpy as np
from bio_vision.models.features import FeatureNetwork
features = FeatureNetwork(sys.argv[1], "cpu")(np.zeros((2, 96, 96, 3), np.uint8))
print(len(features), "torch" in sys.modules)
"""


def save_timm_model(directory):
    timm.models._hub.save_for_hf(
        timm.create_model("test_resnet"), directory, safe_serialization=True
    )
    return str(directory)


def test_a_first_run_is_quiet_keeps_torch_out_and_never_loads_telemetry(tmp_path):
    # OpenVINO sends only through this package. This fake creates a marker file on import.
    marker_path = tmp_path / "marker"
    (tmp_path / "openvino_telemetry.py").write_text(
        f"open({str(marker_path)!r}, 'w'); raise ImportError"
    )
    (tmp_path / "script.py").write_text(SCRIPT)
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "check": True}
    options["env"] = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}

    run = subprocess.run(
        [sys.executable, "script.py", save_timm_model(tmp_path / "model")], **options
    )

    assert (run.stdout, run.stderr) == ("2 False\n", "")
    assert not marker_path.exists()
    subprocess.run([sys.executable, "-c", "import openvino"], **options)
    assert marker_path.exists()


def test_a_model_is_converted_once_and_again_when_it_changes(
    float32_runtime, empty_cache, tmp_path
):
    name = save_timm_model(tmp_path / "model")
    first = FeatureNetwork(name, "cpu")(CROPS)
    assert FeatureNetwork(name, "cpu")(CROPS) == pytest.approx(first)
    assert len(list(empty_cache.iterdir())) == 1
    save_timm_model(tmp_path / "model")
    assert FeatureNetwork(name, "cpu")(CROPS) != pytest.approx(first)


def test_a_directory_may_start_with_a_tilde(float32_runtime, tmp_path, monkeypatch):
    save_timm_model(tmp_path / "model")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert len(FeatureNetwork("~/model", "cpu")(CROPS)) == 1


def zero_middle_bytes(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


@pytest.mark.parametrize(
    ("file_name", "damage"),
    [
        ("model.bin", zero_middle_bytes),
        ("model.xml", lambda path: path.write_text("")),
        ("metadata.json", Path.unlink),
    ],
)
def test_damaged_conversion_is_replaced(
    file_name, damage, float32_runtime, empty_cache, tmp_path, caplog
):
    name = save_timm_model(tmp_path / "model")
    expected = FeatureNetwork(name, "cpu")(CROPS)
    [directory] = empty_cache.iterdir()
    damage(directory / file_name)
    assert FeatureNetwork(name, "cpu")(CROPS) == pytest.approx(expected)
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("damage", [zero_middle_bytes, lambda path: path.write_text("")])
def test_compiled_model_is_reused_unless_damaged(damage, float32_runtime, empty_cache, tmp_path):
    name = save_timm_model(tmp_path / "model")
    expected = FeatureNetwork(name, "cpu")(CROPS)
    [path] = empty_cache.glob("*/*.compiled")
    inode = path.stat().st_ino
    assert np.array_equal(FeatureNetwork(name, "cpu")(CROPS), expected)
    assert path.stat().st_ino == inode
    damage(path)
    assert np.array_equal(FeatureNetwork(name, "cpu")(CROPS), expected)
    assert path.stat().st_ino != inode


def test_model_loads_if_its_compiled_form_cannot_be_stored(float32_runtime, tmp_path, monkeypatch):
    def raise_error(**_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr("bio_vision.models.compile_cache.TemporaryDirectory", raise_error)
    assert len(FeatureNetwork(save_timm_model(tmp_path / "model"), "cpu")(CROPS)) == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (errno.EROFS, "read-only file system; set XDG_CACHE_HOME"),
        (errno.EACCES, "permission denied; change its permissions, or set XDG_CACHE_HOME"),
    ],
)
def test_unwritable_cache_names_cause_and_remedy(code, message, empty_cache, monkeypatch):
    def raise_error(path, **_):
        raise OSError(code, os.strerror(code), str(path))

    monkeypatch.setattr(Path, "mkdir", raise_error)
    with pytest.raises(InputError, match=f"{empty_cache}: {message}"):
        FeatureNetwork("nobody/nothing", "cpu")


def test_full_disk_names_cause_and_remedy(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    shell_script = 'mount -t tmpfs -o size=64k tmpfs "$XDG_CACHE_HOME" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", shell_script, "sh"]
    options = {"env": os.environ | {"XDG_CACHE_HOME": str(mount_point)}, "capture_output": True}
    if not shutil.which("unshare") or subprocess.run([*command, "true"], **options).returncode:
        pytest.skip("needs a private mount namespace")
    command += [sys.executable, "-c", SCRIPT, save_timm_model(tmp_path / "model")]
    error_line = subprocess.run(command, text=True, **options).stderr.splitlines()[-1]
    assert "no space left on device; free some disk space" in error_line


def test_storage_error_is_extracted_from_a_library_error():
    error = OSError("We couldn't connect to the hub")
    error.__cause__ = RuntimeError("IO Error: No space left on device (os error 28)")
    assert describe_error(error).startswith("the model cache: no space left on device; free")


def test_an_unknown_model_gives_one_line(empty_cache, monkeypatch, capfd):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(InputError, match=r"^cannot load the detector 'nobody/nothing': .+\Z"):
        Detector(DetectorSettings(detector="nobody/nothing", device="cpu"))
    assert capfd.readouterr() == ("", "")
    assert not any(empty_cache.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="this needs a machine without CUDA")
def test_without_a_gpu_auto_takes_the_cpu_and_cuda_is_refused():
    assert not should_use_cuda("auto")
    with pytest.raises(InputError, match="no CUDA device"):
        should_use_cuda("cuda")
