"""Post-training int8 quantization of a detector's convolutional backbone."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import cv2
import numpy as np

from bio_vision.core.arrays import Image

CALIBRATION_SIZE = (448, 352)


def quantize_backbone(model: Any) -> Any:
    """Quantizes an `openvino.Model` of dynamic input size up to its last convolution.

    The transformer after it stays in floating point: in int8 it is less accurate and no faster.
    """
    import nncf

    nodes = model.get_ordered_ops()
    pending = [node for node in nodes if node.get_type_name() == "Convolution"][-1:]
    backbone_names = set()
    while pending:
        node = pending.pop()
        if node.get_friendly_name() not in backbone_names:
            backbone_names.add(node.get_friendly_name())
            pending += [port.get_node() for port in node.input_values()]
    other_names = [
        node.get_friendly_name() for node in nodes if node.get_friendly_name() not in backbone_names
    ]
    batches = [image[None] for image in load_calibration_images()]
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # NNCF's progress bars.
        return nncf.quantize(
            model,
            nncf.Dataset(batches),
            subset_size=len(batches),
            ignored_scope=nncf.Scope(names=other_names, validate=False),
            # Weights of 7 bits, whose products do not saturate on processors without VNNI.
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                overflow_fix=nncf.OverflowFix.ENABLE
            ),
        )


def load_calibration_images() -> list[Image]:
    """BGR photographs from scikit-image's wheel, whole and as mirrored crops."""
    from skimage import data

    photos = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
    photos += [data.stereo_motorcycle()[0], np.dstack([data.camera()] * 3)]
    crops = [photo[: len(photo) * 2 // 3, : photo.shape[1] // 3 : -1] for photo in photos]
    return [cv2.resize(image[..., ::-1], CALIBRATION_SIZE) for image in photos + crops]
