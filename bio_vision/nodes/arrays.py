"""Serializes dataclasses of arrays into sensor_msgs/Image, for the internal topics."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from bio_vision.core.errors import InputError
from bio_vision.nodes.conversions.images import array_to_msg

RECORD_VERSION = 1


class _EncodedArray(msgspec.Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


class _EncodedRecord(msgspec.Struct):
    version: int
    fields: dict[str, _EncodedArray]


_DECODER = msgspec.msgpack.Decoder(_EncodedRecord)


def record_to_msg(record: Any, header: Header) -> ImageMessage:
    """Encodes a dataclass of arrays as MessagePack, in one row of 8UC1. None gives zero rows.

    One message costs far less than one per field.
    """
    if record is None:
        return ImageMessage(header=header, encoding="8UC1")
    arrays = {name: np.asarray(value) for name, value in vars(record).items()}
    encoded = {
        name: _EncodedArray(array.dtype.str, array.shape, array.ravel().data)
        for name, array in arrays.items()
    }
    payload = msgspec.msgpack.encode(_EncodedRecord(RECORD_VERSION, encoded))
    return array_to_msg(np.frombuffer(payload, np.uint8)[None], "8UC1", header)


def record_of[Record](kind: Callable[..., Record], message: ImageMessage) -> Record | None:
    """Decodes a record from a message on an internal topic.

    Args:
        kind: The record's dataclass, or `dict` for a mapping of field names to arrays.
        message: The output of `record_to_msg`.

    Returns:
        The record, with each array's original dtype and shape. None if `message` is empty.

    Raises:
        InputError: `message` is not a record of RECORD_VERSION with the fields of `kind`.
    """
    if not len(message.data):
        return None
    try:
        record = _DECODER.decode(message.data)
        if record.version != RECORD_VERSION:
            raise ValueError(f"version is {record.version}; expected {RECORD_VERSION}")
        # Copied, since the bytes in the message are not aligned for the dtype.
        arrays = {
            name: np.frombuffer(array.data, array.dtype).reshape(array.shape).copy()
            for name, array in record.fields.items()
        }
        return kind(**arrays)
    except (ValueError, TypeError, msgspec.DecodeError) as error:
        raise InputError(
            f"cannot decode a record: {error}; all nodes must run the same release"
        ) from None
