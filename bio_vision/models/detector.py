"""Object detectors of several families, behind one interface."""

import platform
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.boxes import build_boxes, clip_boxes, compute_sizes
from bio_vision.core.errors import InputError
from bio_vision.core.setting_field import setting
from bio_vision.models.calibration import CALIBRATIONS
from bio_vision.models.detector_metadata import DetectorMetadata
from bio_vision.models.detector_profile import DetectorProfile
from bio_vision.models.devices import OPENVINO_DEVICES
from bio_vision.models.export_metadata import is_exported_model
from bio_vision.models.exported_detector import ExportedDetectorNetwork
from bio_vision.models.load_errors import describe_openvino_error
from bio_vision.models.model_cache import get_model_directory
from bio_vision.models.network import ExportSpec, Network
from bio_vision.models.nms import apply_nms
from bio_vision.models.preprocessing import compute_input_size, fit_image
from bio_vision.models.runtime import RuntimeSettings, expand_home, load_network
from bio_vision.models.sharing import get_shared_network

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
NPU_ASPECT_RATIO = 4 / 3
UNSUPPORTED_SUFFIXES = (".pt", ".pth", ".engine", ".tflite", ".torchscript", ".weights")


class DetectorSettings(RuntimeSettings):
    detector: str = setting(
        DEFAULT_DETECTOR,
        "The detector: a YOLO's .onnx file or OpenVINO directory, a transformers model's hub id "
        "or directory, torchvision:NAME or torchvision:NAME:FILE for a Faster R-CNN, or "
        "topic:/name for another node's Detection2DArray.",
    )
    detector_classes: str = setting(
        "",
        "For a detector on a topic, or an export without class names: its classes, in its own "
        "order, with commas between. Empty for the 80 of COCO.",
    )
    detector_area: int = setting(
        640 * 480,
        "The input area of an ordinary call, for a detector that has no size of its own.",
        low=160 * 120,
        high=1920 * 1080,
        unit="pixels",
    )
    detector_int8: bool = setting(
        True, "Run the default detector's backbone in int8 on an x86-64 CPU, which is faster."
    )


@dataclass(frozen=True)
class Detections:
    boxes: Floats
    """(N, 4) xyxy pixels."""
    scores: Floats
    """(N, C), a score for each class."""


class Detector:
    """Finds objects in BGR images.

    Attributes:
        labels: The class of each score column.
        profile: The valid input sizes, and the cost of a call.

    Raises:
        InputError: `settings.detector` cannot be loaded or decoded.
    """

    def __init__(self, settings: DetectorSettings) -> None:
        self._network = _load_network(settings)
        self._metadata = metadata = DetectorMetadata(**self._network.metadata)
        self._calibration = CALIBRATIONS[metadata.head_family]
        self.labels: tuple[str, ...] = tuple(metadata.labels)
        area = metadata.nominal_area or settings.detector_area
        fixed_size = metadata.fixed_input_size
        if settings.device == "npu" and not fixed_size:
            fixed_size = compute_input_size(NPU_ASPECT_RATIO, area, metadata.stride)
        width, height = fixed_size or compute_input_size(1, area, metadata.stride)
        if fixed_size:
            area = width * height
        self.profile = DetectorProfile(
            fixed_input_size=(width, height) if fixed_size else None,
            stride=metadata.stride,
            nominal_area=area,
            min_input_side=metadata.min_input_side,
            is_stretched=metadata.is_stretched,
            cost_gflop=self._network.count_gflop((1, height, width, 3)) * area / (width * height),
        )
        if settings.device in OPENVINO_DEVICES:
            # These devices compile at the first call, which must not fail or stall in mid-run.
            try:
                self.detect(np.zeros((height, width, 3), np.uint8))
            except RuntimeError as error:
                raise InputError(
                    f"the detector {settings.detector!r} cannot run on the device "
                    f"{settings.device}: {describe_openvino_error(error)}"
                ) from None

    def detect(self, image: Image) -> Detections:
        """Runs the network on `image` as it is, which must have a size that `profile` allows.

        Returns:
            One row for each object. Its top score is the probability that the object is real.
        """
        height, width = image.shape[:2]
        stride, fixed_size = self.profile.stride, self.profile.fixed_input_size
        if (width, height) != fixed_size if fixed_size else width % stride or height % stride:
            raise ValueError(f"an input of {width}x{height} is invalid for {self.profile}")
        return self._calibrate_scores(self._run_network(image, (width, height), (width, height)))

    def __call__(self, image: Image) -> Detections:
        """As `detect`, for an image of any size, which is resized to the nominal area."""
        return self._calibrate_scores(self.detect_raw(image))

    def detect_raw(self, image: Image) -> Detections:
        """As a call, but with the network's own scores."""
        profile = self.profile
        height, width = image.shape[:2]
        input_size = profile.fixed_input_size or compute_input_size(
            width / height, profile.nominal_area, profile.stride
        )
        pixels, content_size = fit_image(image, input_size, self._metadata.padding_bgr)
        return self._run_network(pixels, content_size, (width, height))

    def _run_network(
        self, pixels: Image, content_size: tuple[int, int], image_size: tuple[int, int]
    ) -> Detections:
        """Boxes are for an image of `image_size`, which fills `content_size` of `pixels`."""
        # Every network gives class scores, and boxes as center and size from 0 to 1.
        [scores], [boxes] = self._network(np.ascontiguousarray(pixels)[None])
        is_candidate = scores.max(1) > self._calibration.min_raw_score
        scores, boxes = scores[is_candidate], boxes[is_candidate]
        scale = np.multiply(pixels.shape[1::-1], image_size) / content_size
        boxes = clip_boxes(build_boxes(boxes[:, :2] * scale, boxes[:, 2:] * scale), image_size)
        is_visible = compute_sizes(boxes).min(1) >= 1
        boxes, scores = apply_nms(boxes[is_visible], scores[is_visible], self._metadata.nms_iou)
        return Detections(boxes.astype(np.float32), scores.astype(np.float32))

    def _calibrate_scores(self, detections: Detections) -> Detections:
        return Detections(detections.boxes, self._calibration.calibrate_scores(detections.scores))


def _load_network(settings: DetectorSettings) -> Network:
    name, device = expand_home(settings.detector), settings.device
    if name.startswith("topic:"):
        raise InputError(f"the detector {name} is a ROS topic, which only a launch can read")
    if name.startswith("torchvision:"):
        architecture, _, weights_path = name.removeprefix("torchvision:").partition(":")
        weights_path = expand_home(weights_path)
        build_spec = partial(_build_faster_rcnn_spec, architecture, weights_path)
        return load_network(
            "detector", name, build_spec, device, weights_path, allows_intel_accelerator=True
        )
    path = Path(name)
    if is_exported_model(path):
        labels = tuple(filter(None, map(str.strip, settings.detector_classes.split(","))))
        identity = get_model_directory("detector", name, path), labels, device
        return get_shared_network(identity, partial(ExportedDetectorNetwork, path, labels, device))
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"cannot load the detector {name!r}: {path.suffix} files are not supported; export "
            "the model to ONNX, as with `yolo export model=MODEL.pt format=onnx`"
        )
    # Accuracy in int8 is known only for this model, and speed only on x86-64.
    is_quantized = (
        settings.detector_int8
        and name.partition("@")[0] == DEFAULT_DETECTOR
        and platform.machine() == "x86_64"
    )
    role = "int8 detector" if is_quantized else "detector"
    build_spec = partial(_build_transformers_spec, name, is_quantized)
    return load_network(role, name, build_spec, device, allows_intel_accelerator=True)


def _build_transformers_spec(name: str, is_backbone_quantized: bool) -> ExportSpec:
    from bio_vision.models.transformers_detector import build_export_spec

    return build_export_spec(name, is_backbone_quantized)


def _build_faster_rcnn_spec(architecture: str, weights_path: str) -> ExportSpec:
    from bio_vision.models.faster_rcnn import build_export_spec

    return build_export_spec(architecture, weights_path)
