import pytest
import torch
from huggingface_hub import constants, is_offline_mode
from transformers import AutoConfig, SiglipConfig, YolosConfig, YolosModel, modeling_utils

from bio_vision.models.hub import MAX_TIMEOUT_S, build_offline_first, load_pretrained


@pytest.mark.parametrize(("cached", "attempts"), [(True, [True]), (False, [True, False])])
def test_hub_is_queried_only_for_uncached_files(cached, attempts, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    offline = []

    def build():
        offline.append(is_offline_mode())
        if is_offline_mode() and not cached:
            raise FileNotFoundError
        return "model"

    assert build_offline_first(build) == "model"
    assert offline == attempts
    assert not is_offline_mode()


def test_a_revision_can_be_pinned_and_a_directory_may_hold_an_at_sign(tmp_path):
    model, old, new = tmp_path / "models--me--mine", "a" * 40, "b" * 40
    YolosConfig().save_pretrained(model / "snapshots" / old)
    SiglipConfig().save_pretrained(model / "snapshots" / new)
    YolosConfig().save_pretrained(tmp_path / "me@home")
    (model / "refs").mkdir()
    (model / "refs/main").write_text(new)

    def get_model_type(name):
        return load_pretrained(
            AutoConfig, name, cache_dir=tmp_path, local_files_only=True
        ).model_type

    assert (get_model_type("me/mine"), get_model_type(f"me/mine@{old}")) == ("siglip", "yolos")
    assert get_model_type(str(tmp_path / "me@home")) == "yolos"


def test_old_weights_start_no_job_on_the_hub(tmp_path, monkeypatch):
    snapshot = tmp_path / "models--me--mine/snapshots" / ("a" * 40)
    config = YolosConfig(hidden_size=12, num_hidden_layers=1, image_size=[16, 16])
    config.save_pretrained(snapshot)
    torch.save(YolosModel(config).state_dict(), snapshot / "pytorch_model.bin")
    jobs = []
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(modeling_utils, "Thread", lambda **job: jobs.append(job))
    load_pretrained(
        YolosModel, f"me/mine@{snapshot.name}", cache_dir=tmp_path, local_files_only=True
    )
    assert jobs == []


@pytest.mark.parametrize(("timeout_s", "expected_s"), [(10, 10), (1_500_000_000, MAX_TIMEOUT_S)])
def test_only_an_excessive_timeout_is_limited(timeout_s, expected_s, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", timeout_s)
    assert build_offline_first(lambda: constants.HF_HUB_ETAG_TIMEOUT) == expected_s
