"""Runs `ffprobe` to get the stream properties that OpenCV does not report."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from bio_vision.cameras.programs import find_program

TIMEOUT_S = 15.0
RAW_FORMATS = ("h264", "hevc", "vvc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe")
NETWORK_PROTOCOLS = "pipe,fd,http,https,httpproxy,tcp,udp,rtp,tls,crypto"


def find_open_error(address: str, options: Mapping[str, object]) -> str | None:
    """Return FFmpeg's reason for not opening an absolute path or an address, if it has one."""
    # A concat script on standard input keeps the password out of the process list.
    script = f"file {_quote(address if '://' in address else f'file:{address}')}\n"
    script += "".join(f"option {name} {_quote(str(value))}\n" for name, value in options.items())
    protocols = NETWORK_PROTOCOLS if "://" in address else "pipe,fd,file"
    arguments = ["-show_error", "-f", "concat", "-safe", "0", "-protocol_whitelist", protocols]
    return _run_ffprobe([*arguments, "pipe:0"], script).get("error", {}).get("string")


def find_raw_stream_rate(path: Path, default_rate_hz: float) -> float | None:
    """Return the frame rate of a stream without a container, or None if `path` has a container."""
    arguments = ["-framerate", str(default_rate_hz), "-read_intervals", "%+#5", "-show_entries"]
    report = _run_ffprobe([*arguments, "format=format_name:packet=duration_time", f"file:{path}"])
    if report.get("format", {}).get("format_name") not in RAW_FORMATS:
        return None
    durations_s = [float(packet.get("duration_time", 0)) for packet in report.get("packets", [])]
    return round(1 / durations_s[-1], 2) if durations_s and durations_s[-1] else default_rate_hz


def _run_ffprobe(arguments: list[str], script: str = "") -> dict:
    command = [find_program("ffprobe"), "-loglevel", "quiet", "-of", "json", *arguments]
    script_bytes = script.encode(errors="surrogateescape")
    try:
        result = subprocess.run(command, input=script_bytes, capture_output=True, timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return {"error": {"string": f"no answer for {TIMEOUT_S:g} s"}}
    return json.loads(result.stdout or b"{}")


def _quote(text: str) -> str:
    return "'" + text.replace("\n", "").replace("'", r"'\''") + "'"
