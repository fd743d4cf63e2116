"""Reports where, when and how much the detector runs."""

from collections import deque

from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from bio_vision.nodes.conversions.detections import regions_to_msg
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.topics import has_subscribers
from bio_vision.vap.attention.detector_call import DetectorCall

SHARE_WINDOW_FRAMES = 150


class DetectorCallPublisher:
    def __init__(self, node: GraphNode) -> None:
        self._publisher = node.advertise(Detection2DArray, "detector_calls")
        self._area_ratios: deque[float] = deque(maxlen=SHARE_WINDOW_FRAMES)
        node.diagnostics.value_providers.append(self._get_diagnostic_values)

    def record_frame(self, call: DetectorCall | None, header: Header) -> None:
        self._area_ratios.append(call.area_ratio if call else 0.0)
        if call and has_subscribers(self._publisher):
            self._publisher.publish(regions_to_msg(call.regions, header))

    def _get_diagnostic_values(self) -> dict[str, object]:
        ratios = self._area_ratios
        return {"detector_share": f"{sum(ratios) / len(ratios):.3f}"} if ratios else {}
