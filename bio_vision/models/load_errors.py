"""One-line descriptions of the errors that downloading and converting a model raise."""

import errno
import os

CACHE_HINT = "set XDG_CACHE_HOME (and HF_HOME, if it is set) to"
FULL_DISK_HINT = f"free some disk space, or {CACHE_HINT} a directory on another disk"
STORAGE_HINTS = {
    errno.ENOSPC: FULL_DISK_HINT,
    errno.EDQUOT: FULL_DISK_HINT,
    errno.EROFS: f"{CACHE_HINT} a writable directory",
    errno.EACCES: f"change its permissions, or {CACHE_HINT} a writable directory",
}


def describe_error(error: BaseException) -> str:
    """The first line of `error`, or the storage error that caused it and how to resolve that."""
    cause: BaseException | None = error
    while cause is not None:
        for code, hint in STORAGE_HINTS.items():
            # By text: the hub's native downloader raises errors without an errno.
            if os.strerror(code) in str(cause):
                path = getattr(cause, "filename", None) or "the model cache"
                return f"{path}: {os.strerror(code).lower()}; {hint}"
        cause = cause.__cause__ or cause.__context__
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def describe_openvino_error(error: Exception) -> str:
    """OpenVINO's messages start with source locations and end with the cause."""
    return str(error).strip().rpartition("\n")[2]
