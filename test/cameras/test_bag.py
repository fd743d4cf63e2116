import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import yaml
import zstandard
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from skimage.data import astronaut

from bio_vision.cameras import open_source
from bio_vision.cameras.bag_topics import VIDEO_TYPE_DEFINITIONS
from bio_vision.cli.main import main
from bio_vision.core.errors import InputError

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
THEORA_TYPE = "theora_image_transport/msg/Packet"
for name, definition in (VIDEO_TYPE_DEFINITIONS | {THEORA_TYPE: "uint8[] data"}).items():
    TYPESTORE.register(get_types_from_msg(definition, name))
START_NS = 1_800_000_000 * 10**9
STORAGES = [StoragePlugin.MCAP, StoragePlugin.SQLITE3]


def make_header(stamp_ms):
    time = TYPESTORE.types["builtin_interfaces/msg/Time"](*divmod(stamp_ms * 10**6, 10**9))
    return TYPESTORE.types["std_msgs/msg/Header"](time, "camera")


def make_image(index):
    return np.full((24, 31, 3), (10 * index, 100, 200), np.uint8)


def make_raw_message(bgr, stamp_ms, encoding="rgb8"):
    rows = np.pad(bgr[..., ::-1].reshape(len(bgr), -1), ((0, 0), (0, 3)))
    message_type = TYPESTORE.types["sensor_msgs/msg/Image"]
    return message_type(
        make_header(stamp_ms), *bgr.shape[:2], encoding, 0, rows.shape[1], rows.ravel()
    )


def make_compressed_message(bgr, stamp_ms):
    data = cv2.imencode(".png", bgr)[1].ravel()
    return TYPESTORE.types["sensor_msgs/msg/CompressedImage"](make_header(stamp_ms), "png", data)


def write_bag(path, topics, storage=StoragePlugin.MCAP, compression=None):
    """Each topic's messages are recorded 100 ms apart."""
    writer = Writer(path, version=9, storage_plugin=storage)
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        for topic, messages in topics.items():
            message_type = messages[0].__msgtype__
            connection = writer.add_connection(topic, message_type, typestore=TYPESTORE)
            for index, message in enumerate(messages):
                data = TYPESTORE.serialize_cdr(message, message_type)
                writer.write(connection, START_NS + index * 10**8, data)
    return path


def read_frames(source):
    # The camera node opens a source in one thread and reads it in another.
    with open_source(str(source)) as bag, ThreadPoolExecutor(1) as executor:
        return executor.submit(list, bag).result()


def get_image_indices(frames):
    return [frame.image[0, 0, 0] // 10 for frame in frames]


@pytest.mark.parametrize("compression", [None, CompressionMode.FILE, CompressionMode.MESSAGE])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("make_message", [make_raw_message, make_compressed_message])
def test_bag_yields_images_with_their_stamps(tmp_path, storage, make_message, compression):
    images = [make_message(make_image(n), ms) for n, ms in enumerate([7000, 7040, 7250])]
    frames = read_frames(write_bag(tmp_path / "café run", {"/image": images}, storage, compression))
    assert [frame.stamp for frame in frames] == [0, 0.04, 0.25]
    assert all((frame.image == make_image(n)).all() for n, frame in enumerate(frames))


@pytest.mark.parametrize("storage", STORAGES)
def test_bag_without_metadata_is_read_from_its_storage_file(tmp_path, storage):
    bag = write_bag(
        tmp_path / "bag",
        {"/image": [make_raw_message(make_image(n), n) for n in range(3)]},
        storage,
    )
    (bag / "metadata.yaml").unlink()
    with pytest.raises(InputError, match="name one of its files"):
        read_frames(bag)
    assert get_image_indices(read_frames(next(bag.iterdir()))) == [0, 1, 2]


@pytest.mark.parametrize("storage", STORAGES)
def test_qos_mismatch_between_metadata_and_storage_is_ignored(tmp_path, storage):
    bag = write_bag(
        tmp_path / "bag",
        {"/image": [make_raw_message(make_image(n), n) for n in range(3)]},
        storage,
    )
    qos = {"history": "keep_last", "depth": 1, "reliability": "reliable", "durability": "volatile"}
    qos |= {"liveliness": "automatic", "avoid_ros_namespace_conventions": False}
    for name in ("deadline", "lifespan", "liveliness_lease_duration"):
        qos[name] = {"sec": 0, "nsec": 0}
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())
    [topic] = metadata["rosbag2_bagfile_information"]["topics_with_message_count"]
    topic["topic_metadata"]["offered_qos_profiles"] = [qos]
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert get_image_indices(read_frames(bag)) == [0, 1, 2]


@pytest.mark.parametrize("stamps_ms", [(0, 0, 0), (900, 1000, 5), (5, 105, 1_800_000_000_000)])
def test_recording_times_replace_implausible_stamps(tmp_path, stamps_ms):
    bag = write_bag(
        tmp_path / "bag", {"/image": [make_raw_message(make_image(0), ms) for ms in stamps_ms]}
    )
    assert [frame.stamp for frame in read_frames(bag)] == [0, 0.1, 0.2]


def test_raw_color_topic_is_preferred_to_depth_and_compressed(tmp_path):
    topics = {
        "/camera/aligned_depth_to_color/image_raw": [make_raw_message(make_image(1), 0)],
        "/camera/color/image_raw/compressed": [make_compressed_message(make_image(2), 0)],
        "/camera/color/image_raw": [make_raw_message(make_image(3), 0)],
        "/clock": [make_header(0)],
    }
    assert get_image_indices(read_frames(write_bag(tmp_path / "bag", topics))) == [3]


def test_two_cameras_are_listed_and_one_can_be_chosen(tmp_path):
    topics = {
        "/left": [make_raw_message(make_image(1), 0)],
        "/right/compressed": [make_compressed_message(make_image(2), 0)],
    }
    bag = write_bag(tmp_path / "bag", topics)
    for source in (bag, f"{bag}:/rear"):
        with pytest.raises(InputError, match="BAG:/topic; it has /left, /right/compressed"):
            read_frames(source)
    assert get_image_indices(
        read_frames(f"{bag}:/left") + read_frames(f"{bag}/bag.mcap:/right")
    ) == [1, 2]


def test_undecodable_frames_are_skipped_with_one_warning(tmp_path, caplog):
    images = [make_raw_message(make_image(n), n, "rgb8" if n % 2 else "hsv9") for n in range(5)]
    assert get_image_indices(read_frames(write_bag(tmp_path / "bag", {"/image": images}))) == [1, 3]
    assert ["hsv9" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [([make_header(0)], "no images"), ([make_raw_message(make_image(0), 0, "hsv9")], "hsv9")],
)
def test_bag_without_a_readable_image_is_rejected_on_open(tmp_path, messages, cause):
    with pytest.raises(InputError, match=cause):
        open_source(str(write_bag(tmp_path / "bag", {"/topic": messages})))


@pytest.mark.parametrize("kept_ratio", [0, 0.5])
@pytest.mark.parametrize("storage", STORAGES)
def test_truncated_bag_gives_a_one_line_error(tmp_path, storage, kept_ratio):
    bag = write_bag(
        tmp_path / "bag",
        {"/image": [make_raw_message(make_image(n), n) for n in range(20)]},
        storage,
    )
    file = next(bag.glob("bag.*"))
    file.write_bytes(file.read_bytes()[: int(kept_ratio * file.stat().st_size)])
    with pytest.raises(InputError, match=r"^cannot read .*bag: [^\n]+$"):
        read_frames(bag)


def test_track_command_reads_a_bag_and_never_overwrites_it(tmp_path, capsys):
    bag = write_bag(tmp_path / "bag", {"/image": [make_raw_message(astronaut()[..., ::-1], 0)]})
    (tmp_path / "quick.yaml").write_text("scene_model: ''")
    assert main(["track", str(bag), "--jsonl", str(bag / "bag.mcap")]) == 2
    assert main(["track", str(bag), "--config", str(tmp_path / "quick.yaml")]) == 0
    assert "person" in [track["label"] for track in json.loads(capsys.readouterr().out)["tracks"]]


def make_depth_image(encoding):
    pixels = np.arange(24 * 32, dtype=np.uint16).view(np.uint8)
    return TYPESTORE.types["sensor_msgs/msg/Image"](make_header(0), 24, 32, encoding, 0, 64, pixels)


def encode_packets(directory, encoder, *options):
    """One packet for each of 12 images, with a key frame every 6."""
    command = f"ffmpeg -v error -f rawvideo -pix_fmt bgr24 -s 64x64 -i - -c:v {encoder} -g 6"
    command += (
        " -pix_fmt yuv420p -x265-params log-level=none:open-gop=0:scenecut=0:repeat-headers=1"
    )
    command += " -sc_threshold 0 -f image2"
    pixels = b"".join(cv2.resize(make_image(n) + 5, (64, 64)).tobytes() for n in range(12))
    subprocess.run([*command.split(), *options, directory / "%02d.bin"], input=pixels, check=True)
    return [np.fromfile(path, np.uint8) for path in sorted(directory.glob("*.bin"))]


VIDEO_MESSAGES = {
    "foxglove": lambda header, codec, data: TYPESTORE.types["foxglove_msgs/msg/CompressedVideo"](
        header.stamp, "camera", data, codec
    ),
    "ffmpeg": lambda header, codec, data: TYPESTORE.types[
        "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
    ](header, 64, 64, codec, 0, 0, False, data),
    "compressed": lambda header, codec, data: TYPESTORE.types["sensor_msgs/msg/CompressedImage"](
        header, codec, data
    ),
}


@pytest.mark.parametrize(
    ("transport", "encoder", "codec", "options", "first_index"),
    [
        ("foxglove", "libx264", "h264", ["-bf", "0"], 0),
        ("foxglove", "libx264", "h264", ["-bf", "0"], 2),
        ("foxglove", "libvpx-vp9", "vp9", [], 0),
        ("ffmpeg", "libx265", "hevc;yuv420p;bgr8", [], 0),
        ("ffmpeg", "libx265", "hevc_nvenc", [], 2),
        ("compressed", "libx264", "h264", ["-b_strategy", "0"], 0),
    ],
)
def test_video_topic_is_preferred_to_depth_and_keeps_its_stamps(
    tmp_path, transport, encoder, codec, options, first_index
):
    stamps_ms = 1000 + 7 * np.arange(12) ** 2
    messages = [
        VIDEO_MESSAGES[transport](make_header(int(stamp_ms)), codec, data)
        for stamp_ms, data in zip(
            stamps_ms, encode_packets(tmp_path, encoder, *options), strict=True
        )
    ]
    topics = {f"/color/{transport}": messages[first_index:], "/depth": [make_depth_image("16UC1")]}
    frames = read_frames(write_bag(tmp_path / "bag", topics))
    key_index = 6 if first_index else 0
    assert get_image_indices(frames) == list(range(key_index, 12))
    expected_s = (stamps_ms[key_index:] - stamps_ms[key_index]) / 1000
    assert [frame.stamp for frame in frames] == pytest.approx(expected_s)


@pytest.mark.parametrize(
    ("other_topics", "cause"),
    [
        ({}, "only depth images"),
        ({"/color/theora": [TYPESTORE.types[THEORA_TYPE](np.zeros(9, np.uint8))]}, "republish"),
        (
            {"/color": [VIDEO_MESSAGES["foxglove"](make_header(0), "h264", np.ones(9, "u1"))]},
            "key frame",
        ),
    ],
)
def test_depth_is_read_only_on_request(tmp_path, other_topics, cause):
    bag = write_bag(tmp_path / "bag", {"/depth/image": [make_depth_image("16UC1")]} | other_topics)
    with pytest.raises(InputError, match=cause):
        read_frames(bag)
    assert len(read_frames(f"{bag}:/depth/image")) == 1


def test_color_topic_of_a_depth_camera_is_found(tmp_path):
    topics = {
        "/depth_camera/image": [make_raw_message(make_image(3), 0)],
        "/depth_camera/depth_image": [make_depth_image("mono16")],
    }
    assert get_image_indices(read_frames(write_bag(tmp_path / "bag", topics))) == [3]


@pytest.mark.parametrize("storage", STORAGES)
def test_storage_is_identified_by_its_contents(tmp_path, storage):
    bag = write_bag(
        tmp_path / "bag",
        {"/image": [make_raw_message(make_image(n), n) for n in range(3)]},
        storage,
    )
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["storage_identifier"] = ""
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    data = next(bag.glob("bag.*")).read_bytes()
    (tmp_path / "a.zstd").write_bytes(zstandard.compress(data))
    (tmp_path / "a.bag").write_bytes(data)
    for source in (bag, tmp_path / "a.zstd", tmp_path / "a.bag"):
        assert get_image_indices(read_frames(source)) == [0, 1, 2]


def test_truncated_mcap_names_the_repair(tmp_path):
    file = (
        write_bag(tmp_path / "bag", {"/image": [make_raw_message(make_image(0), 0)]}) / "bag.mcap"
    )
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"truncated.*mcap recover"):
        read_frames(file)
