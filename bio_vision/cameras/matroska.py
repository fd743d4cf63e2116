"""A streaming Matroska muxer for one video track: how FFmpeg is given frames with timestamps."""


def build_header(
    codec_id: str, size: tuple[int, int], rate_hz: float, fourcc: bytes = b""
) -> bytes:
    """Build the bytes that precede the first frame.

    Args:
        codec_id: A Matroska codec ID, such as V_UNCOMPRESSED.
        size: Width and height in pixels. A compressed bitstream overrides it.
        rate_hz: The nominal frame rate.
        fourcc: The pixel format of V_UNCOMPRESSED.
    """
    video = _encode_element("B0", size[0]) + _encode_element("BA", size[1])
    if fourcc:
        video += _encode_element("2EB524", fourcc)
    track = (
        _encode_element("D7", 1)  # TrackNumber
        + _encode_element("83", 1)  # TrackType: video
        + _encode_element("86", codec_id.encode())
        + _encode_element("23E383", round(1e9 / rate_hz))  # DefaultDuration in nanoseconds
        + _encode_element("E0", video)
    )
    return (
        _encode_element("1A45DFA3", _encode_element("4282", b"matroska"))
        + bytes.fromhex("18538067 01FFFFFFFFFFFFFF")  # Segment of unknown size
        + _encode_element("1549A966", _encode_element("2AD7B1", 1000))  # Timestamps in microseconds
        + _encode_element("1654AE6B", _encode_element("AE", track))
    )


def build_cluster(frame_data: bytes, timestamp_us: int) -> bytes:
    """Build the bytes of one frame."""
    block = _encode_element("A3", bytes.fromhex("81 0000 80") + frame_data)  # Track 1, offset 0
    return _encode_element("1F43B675", _encode_element("E7", timestamp_us) + block)


def _encode_element(element_id: str, value: bytes | int) -> bytes:
    payload = value.to_bytes(8) if isinstance(value, int) else value
    return bytes.fromhex(element_id) + (1 << 56 | len(payload)).to_bytes(8) + payload
