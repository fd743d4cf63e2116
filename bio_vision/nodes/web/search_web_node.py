"""The web node of the asm3d graph: the views, class probabilities and path of a search."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from sensor_msgs.msg import Image as ImageMessage
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Classification

from bio_vision.nodes.conversions.images import msg_to_image
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.nodes.web.base import PageNode
from bio_vision.web.frames import encode_data_url

PROGRESS_TOPICS = {
    "search_thumbnails": ImageMessage,
    "search_path": JointTrajectory,
    "search_step": Classification,
}


class SearchWebNode(PageNode):
    graph = "asm3d"
    service_types: ClassVar[dict[str, type]] = {
        "search": Trigger,
        "cancel": Trigger,
        "next_cube": Trigger,
    }

    def __init__(self, options: NodeOptions) -> None:
        super().__init__("search_web", options)
        self._messages: dict[str, Any] = {}
        for topic, message_type in (PROGRESS_TOPICS | {"search_result": Classification}).items():
            callback = partial(self._on_message, topic)
            self.subscribe_while_viewed(message_type, topic, callback, LATCHED_QOS)

    def describe_graph(self) -> dict[str, Any]:
        return {"has_simulator": self.count_services("next_cube") > 0}

    def _on_message(self, topic: str, message: Any) -> None:
        self._messages[topic] = message
        if not self._messages.keys() >= PROGRESS_TOPICS.keys():
            return
        views, path, probabilities = (self._messages[name] for name in PROGRESS_TOPICS)
        is_same_view = views.header.stamp == path.header.stamp == probabilities.header.stamp
        if not is_same_view or (image := msg_to_image(views)) is None:
            return
        state = {
            "views": list(map(encode_data_url, np.array_split(image, len(path.points)))),
            "poses": [list(point.positions) for point in path.points],
            "probabilities": [(each.class_id, each.score) for each in probabilities.results],
            "result": self._describe_result(stamp_to_seconds(views.header.stamp)),
        }
        self.server.publish_state("search", state)

    def _describe_result(self, last_view_s: float) -> dict[str, Any] | None:
        """Returns None while the search runs, and an empty dictionary if it was canceled."""
        message = self._messages.get("search_result")
        if message is None or stamp_to_seconds(message.header.stamp) < last_view_s:
            return None
        return next(({"label": each.class_id, "score": each.score} for each in message.results), {})
