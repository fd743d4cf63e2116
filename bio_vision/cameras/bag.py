"""The images of a rosbag2, read without ROS."""

import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from bio_vision.cameras.bag_files import decompress_message, open_readers
from bio_vision.cameras.bag_topics import VIDEO_TYPE_DEFINITIONS, select_topic
from bio_vision.cameras.bag_video import Times, decode_packets, find_codec_id
from bio_vision.cameras.encodings import ImageDecoder, Message, is_depth_image
from bio_vision.cameras.source import DEFAULT_RATE_HZ, Frame, Source
from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError

log = logging.getLogger(__name__)

MAX_CLOCK_JUMP_NS = 5 * 10**9
"""A stamp step that exceeds the recording-time step by this much is a clock jump."""


class BagSource(Source):
    def __init__(self, path: Path, topic: str = "") -> None:
        self.name = f"{path}:{topic}" if topic else str(path)
        self.files = sorted(path.iterdir()) if path.is_dir() else [path]
        path.stat()
        self._frame_error = ""
        # These types are the same in every release, and older bags do not describe theirs.
        self._typestore = get_typestore(Stores.ROS2_JAZZY)
        for name, definition in VIDEO_TYPE_DEFINITIONS.items():
            self._typestore.register(get_types_from_msg(definition, name))
        with ExitStack() as stack:
            with self._translate_errors():
                self._temporary_directory = Path(stack.enter_context(TemporaryDirectory()))
                self._readers = open_readers(path, self._temporary_directory, stack)
                connections = [c for r in self._readers for c in r.connections if c.msgcount]
                self._types_by_topic = {
                    connection.topic: connection.msgtype for connection in connections
                }
                topic = select_topic(self._types_by_topic, topic, self._is_depth_topic)
            self.frame_count = sum(
                connection.msgcount for connection in connections if connection.topic == topic
            )
            duration_ns = sum(reader.duration for reader in self._readers)
            rate_hz = (self.frame_count - 1) * 1e9 / max(duration_ns, 1)
            self.rate_hz = rate_hz if 0 < rate_hz < 1000 else DEFAULT_RATE_HZ
            frames = stack.enter_context(closing(self._read_frames(topic)))
            if (first_item := next(frames, None)) is None:
                cause = self._frame_error or "no key frame can be decoded"
                raise InputError(f"cannot read {self.name}: {topic}: {cause}")
            self._frames = chain([first_item], frames)
            self._resources = stack.pop_all()

    def __iter__(self) -> Iterator[Frame]:
        return self._frames

    def close(self) -> None:
        self._frames = chain()
        self._resources.close()

    def _is_depth_topic(self, topic: str) -> bool:
        first_item = next(self._read_messages(topic), None)
        return first_item is not None and is_depth_image(first_item[0], topic)

    def _read_frames(self, topic: str) -> Generator[Frame, None, None]:
        time_ns, last_times, self._frame_error = 0, None, ""
        try:
            with self._translate_errors():
                for image, times in self._decode_topic(topic):
                    time_ns += _compute_step_ns(last_times, times) if last_times else 0
                    last_times = times
                    yield Frame(image, time_ns / 1e9)
        finally:
            if self._frame_error and last_times:
                log.warning(
                    "%s has unreadable frames, which are skipped: %s", self.name, self._frame_error
                )

    def _decode_topic(self, topic: str) -> Iterator[tuple[Image, Times]]:
        messages = self._read_messages(topic)
        if (first_item := next(messages, None)) is None:
            return
        messages = chain([first_item], messages)
        if codec_id := find_codec_id(first_item[0]):
            yield from decode_packets(messages, codec_id, self._temporary_directory / "video.mkv")
            return
        if self._types_by_topic[topic] in VIDEO_TYPE_DEFINITIONS:
            raise InputError(f"the codec of {topic} is none of H.264, H.265, VP9 and AV1")
        decode = ImageDecoder()
        for message, times in messages:
            try:
                yield decode(message), times
            except InputError as error:
                self._frame_error = str(error)

    def _read_messages(self, topic: str) -> Iterator[tuple[Message, Times]]:
        for reader in self._readers:
            connections = [
                connection for connection in reader.connections if connection.topic == topic
            ]
            for connection, recorded_ns, data in (
                reader.messages(connections) if connections else ()
            ):
                try:
                    message: Message = self._typestore.deserialize_cdr(
                        decompress_message(data), connection.msgtype
                    )
                except SerdeError as error:
                    self._frame_error = str(error)
                    continue
                stamp = message.header.stamp if hasattr(message, "header") else message.timestamp
                yield message, (stamp.sec * 10**9 + stamp.nanosec, recorded_ns)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rosbags also propagates SQLite, zstd and struct errors.
            raise InputError(f"cannot read {self.name}: {' '.join(str(error).split())}") from None


def _compute_step_ns(last_times: Times, times: Times) -> int:
    """The time between two frames: by their stamps if plausible, else by the recorder's clock."""
    stamp_step_ns, recorded_step_ns = times[0] - last_times[0], max(times[1] - last_times[1], 1000)
    is_plausible = 0 < stamp_step_ns < recorded_step_ns + MAX_CLOCK_JUMP_NS
    return stamp_step_ns if is_plausible else recorded_step_ns
