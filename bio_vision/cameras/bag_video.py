"""Decodes a bag topic whose messages are packets of one H.264, H.265, VP9 or AV1 stream."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from bio_vision.cameras.encodings import Message
from bio_vision.cameras.matroska import build_cluster, build_header
from bio_vision.cameras.video_decoder import VideoDecoder
from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError

CODEC_IDS = {
    r"[hx]\.?264|avc": "V_MPEG4/ISO/AVC",
    r"[hx]\.?265|hevc": "V_MPEGH/ISO/HEVC",
    r"vp9": "V_VP9",
    r"av1": "V_AV1",
}
MAX_REORDER_NS = 10**9
"""A stamp that goes back by less belongs to a B-frame. A larger step is a clock reset."""

type Times = tuple[int, int]
"""A message's stamp and its time of recording, in nanoseconds."""


def find_codec_id(message: Message) -> str | None:
    """Return the Matroska codec ID of a video packet, or None for any other message."""
    name = message.format if hasattr(message, "format") else message.encoding
    return next((id_ for pattern, id_ in CODEC_IDS.items() if re.search(pattern, name, re.I)), None)


def decode_packets(
    packets: Iterable[tuple[Message, Times]], codec_id: str, temporary_path: Path
) -> Iterator[tuple[Image, Times]]:
    """Yield the frames in display order. Packets before the first key frame give none."""
    packet_times = []
    with temporary_path.open("wb") as file:
        # Each packet's timestamp is its index in milliseconds, which its frame then reports.
        file.write(build_header(codec_id, (16, 16), rate_hz=1000))
        for index, (message, times) in enumerate(packets):
            file.write(build_cluster(bytes(message.data), 1000 * index))
            packet_times.append(times)
    stamps_ns = np.array([stamp_ns for stamp_ns, _ in packet_times])
    clock_numbers = np.cumsum(np.diff(stamps_ns, prepend=stamps_ns[0]) < -MAX_REORDER_NS)
    stamps_ns = stamps_ns[np.lexsort((stamps_ns, clock_numbers))]
    try:
        decoder = VideoDecoder(str(temporary_path), "its video topic", {})
    except InputError:
        return
    with closing(decoder):
        index = -1
        for image, time_s in decoder.read_frames():
            # A B-frame is displayed before its packet's position. Other frames show any skip.
            index = max(index + 1, 0 if decoder.is_b_frame() else round(1000 * time_s))
            if index < len(packet_times):
                yield image, (int(stamps_ns[index]), packet_times[index][1])
