"""Opens the storage files of a rosbag2."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import yaml
import zstandard
from rosbags.rosbag2 import Reader

from bio_vision.cameras.file_types import FileType, identify_file, identify_header
from bio_vision.core.errors import InputError

STORAGE_SUFFIXES = {FileType.MCAP: ".mcap", FileType.SQLITE: ".db3"}
MCAP_MAGIC = b"\x89MCAP0\r\n"


def open_readers(path: Path, temporary_directory: Path, stack: ExitStack) -> list[Reader]:
    """Open each storage file of a bag directory in order, or one storage file.

    The files are identified by their contents: recorders leave the storage identifier in
    metadata.yaml empty, or list another QoS there than in the file.
    """
    files = _list_storage_files(path) if path.is_dir() else [path]
    return [
        stack.enter_context(Reader(_prepare_storage_file(file, temporary_directory / str(index))))
        for index, file in enumerate(files)
    ]


def decompress_message(data: bytes) -> bytes:
    """Undo `--compression-mode message`. CDR never starts with zstd's magic number."""
    if identify_header(bytes(data[:4])) != FileType.ZSTD:
        return data
    return zstandard.ZstdDecompressor().decompressobj().decompress(data)


def _list_storage_files(directory: Path) -> list[Path]:
    try:
        metadata = yaml.safe_load((directory / "metadata.yaml").read_bytes())
        paths = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
    except FileNotFoundError:
        raise InputError("it has no metadata.yaml; name one of its files") from None
    except (yaml.YAMLError, TypeError, KeyError):
        raise InputError("its metadata.yaml is damaged; name one of its files") from None
    return [directory / Path(path).name for path in paths]


def _prepare_storage_file(file: Path, temporary_path: Path) -> Path:
    """Return an uncompressed form of `file`, under the suffix that rosbags selects a reader by."""
    if not file.exists():
        raise InputError(f"{file.name}, which metadata.yaml lists, is missing")
    storage_path = file.absolute()
    if identify_file(file) == FileType.ZSTD:
        storage_path = temporary_path
        with zstandard.open(file, "rb") as compressed, storage_path.open("wb") as decompressed:
            shutil.copyfileobj(compressed, decompressed)
    file_type = identify_file(storage_path)
    if file_type not in STORAGE_SUFFIXES:
        raise InputError(f"{file.name} is neither an MCAP nor an SQLite file of a rosbag2")
    if file_type == FileType.MCAP and not _has_mcap_footer(storage_path):
        raise InputError(
            f"{file.name} is truncated, as after a killed recorder or an interrupted copy; "
            "repair it: mcap recover FILE -o recovered.mcap"
        )
    link = temporary_path.with_suffix(STORAGE_SUFFIXES[file_type])
    link.symlink_to(storage_path)
    return link


def _has_mcap_footer(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(len(MCAP_MAGIC), path.stat().st_size - len(MCAP_MAGIC)))
        return file.read() == MCAP_MAGIC
