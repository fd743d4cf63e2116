"""Loads models from the Hugging Face hub."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from bio_vision.models.network import ExportSpec

MAX_TIMEOUT_S = 24 * 3600
_offline_lock = threading.Lock()


def limit_hub_timeout() -> None:
    """Proxies advise an HF_HUB_ETAG_TIMEOUT of decades, which overflows in httpcore2's connect."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_S)


def load_pretrained(model_class: Any, name: str, **options: Any) -> Any:
    """Loads a transformers class from a directory, a hub id, or ID@REVISION as timm writes it."""
    # Otherwise transformers asks the hub to convert pickled weights, and waits at exit.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    source, _, revision = (name, "", "") if Path(name).exists() else name.partition("@")
    return model_class.from_pretrained(
        source, revision=revision or "main", trust_remote_code=False, **options
    )


def build_offline_first(build_spec: Callable[[], ExportSpec]) -> ExportSpec:
    """Tries the local cache first, so that a model loaded at every start needs no network."""
    limit_hub_timeout()
    # timm has no option for this, so the hub's global flag is set.
    with _offline_lock:
        was_offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
        try:
            with suppress(OSError):
                return build_spec()
        finally:
            constants.HF_HUB_OFFLINE = was_offline
        return build_spec()
