"""`prepare` for an offline robot. The hub is a local test socket that never responds."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from skimage.data import astronaut

from bio_vision.cli.main import main


def test_prepared_models_work_without_contacting_the_hub(tmp_path, capsys):
    (tmp_path / "robot.yaml").write_text("device: cpu\nsource: topic:/image\ngaze: true")
    assert main(["prepare", "--config", str(tmp_path / "robot.yaml")]) == 0
    models = Path(capsys.readouterr().out.strip())
    (tmp_path / "cache/bio_vision").mkdir(parents=True)
    (tmp_path / "cache/bio_vision/models").symlink_to(models)
    cv2.imwrite(str(tmp_path / "photo.png"), astronaut()[..., ::-1])
    (tmp_path / "track.yaml").write_text("device: cpu")

    with socket.create_server(("127.0.0.1", 0)) as hub:
        offline_environment = {
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
        }
        command = ["track", tmp_path / "photo.png", "--config", tmp_path / "track.yaml"]
        result = subprocess.run(
            [sys.executable, "-m", "bio_vision", *command],
            env=os.environ | offline_environment,
            capture_output=True,
            text=True,
        )
        hub.setblocking(False)
        with pytest.raises(BlockingIOError):
            hub.accept()
    assert "preparing" not in result.stderr
    assert "person" in [track["label"] for track in json.loads(result.stdout)["tracks"]]


def test_a_mistyped_setting_does_not_prepare_the_wrong_model(tmp_path, capsys):
    (tmp_path / "robot.yaml").write_text("detecter: mine")
    assert main(["prepare", "--config", str(tmp_path / "robot.yaml")]) == 2
    assert "the nearest is 'detector'" in capsys.readouterr().err
