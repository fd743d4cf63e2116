"""Appearance embeddings for re-identification: the built-in network, or a user's ONNX model."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.errors import InputError
from bio_vision.core.setting_field import SettingGroup, setting
from bio_vision.models.load_errors import describe_openvino_error
from bio_vision.models.network import ExportSpec, Network
from bio_vision.models.openvino_core import get_core, import_openvino
from bio_vision.models.openvino_network import OpenVinoNetwork
from bio_vision.models.runtime import expand_home, load_network

BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
INPUT_SIDE = 64
DEFAULT_ONNX_INPUT_SIZE = 128, 256
"""Width and height for a model whose input size is dynamic."""
IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class ReidSettings(SettingGroup):
    reid_model: str = setting(
        "",
        "The path of an ONNX re-identification model. Empty selects the built-in embedding.",
    )
    reid_similarity: float = setting(
        0.68,
        "The cosine similarity at which two embeddings are as likely of one object as of two. "
        "Set it for a `reid_model`. A higher value gives more new ids and fewer names.",
        low=0,
        high=0.99,
    )


class ReidNetwork:
    def __init__(self, settings: ReidSettings) -> None:
        """Raises InputError if the model cannot be loaded."""
        self._network: Network
        if settings.reid_model:
            self._network = _load_onnx_model(Path(expand_home(settings.reid_model)))
        else:
            build_spec = partial(_build_export_spec, BACKBONE)
            # A call is too short to gain from a GPU.
            self._network = load_network("ReID embedding", BACKBONE, build_spec, "cpu")

    def __call__(self, views: Image) -> Floats:
        """A unit row for each of at least one view, as from `extract_views`."""
        size = tuple(self._network.metadata["input_size"])
        # One view a call, since each new batch size costs as much as twenty views.
        rows = np.array([self._network(cv2.resize(view, size)[None])[0][0] for view in views])
        rows = np.nan_to_num(rows.reshape(len(views), -1), posinf=0, neginf=0)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


def _build_export_spec(name: str) -> ExportSpec:
    from bio_vision.models.stripe_embedding import StripeEmbedding

    metadata = {"input_size": (INPUT_SIDE, INPUT_SIDE)}
    return ExportSpec(StripeEmbedding(name), (1, INPUT_SIDE, INPUT_SIDE, 3), metadata, ())


def _load_onnx_model(path: Path) -> Network:
    """The model takes N x 3 x H x W in RGB with ImageNet's normalization, and returns N x D."""
    try:
        if not path.is_file():
            raise InputError("there is no such file")
        ov, model = import_openvino(), get_core().read_model(path)
        shape = model.inputs[0].get_partial_shape()
        if len(model.inputs) != 1 or not shape.compatible(ov.PartialShape([-1, 3, -1, -1])):
            raise InputError(f"its input is {shape}; expected one input of N x 3 x H x W")
        width, height = (
            shape[axis].get_length() if shape[axis].is_static else default
            for axis, default in zip((3, 2), DEFAULT_ONNX_INPUT_SIZE, strict=True)
        )
        model.reshape([1, 3, height, width])
        processor = ov.preprocess.PrePostProcessor(model)
        processor.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        processor.input().model().set_layout(ov.Layout("NCHW"))
        steps = processor.input().preprocess().convert_element_type(ov.Type.f32).reverse_channels()
        steps.mean(list(IMAGENET_MEAN)).scale(list(IMAGENET_STD))
        processor.output(0).tensor().set_element_type(ov.Type.f32)
        network = OpenVinoNetwork(processor.build(), {"input_size": (width, height)})
        output = network(np.zeros((1, height, width, 3), np.uint8))[0]
        if output.squeeze().ndim != 1 or len(output) != 1:
            raise InputError(f"its output for one image is {output.shape}; expected 1 x D")
    except (InputError, RuntimeError) as error:
        cause = describe_openvino_error(error)
        raise InputError(f"cannot load the reid_model {str(path)!r}: {cause}") from None
    return network
