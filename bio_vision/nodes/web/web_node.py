"""The web node of the vap graph: the live view, the controls and the memory."""

from typing import Any, ClassVar

from rcl_interfaces.srv import SetParametersAtomically
from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger
from vision_msgs.msg import Classification, LabelInfo

from bio_vision.core.errors import InputError
from bio_vision.core.labels import format_scene_name
from bio_vision.nodes.conversions.detections import msg_to_labels
from bio_vision.nodes.names import is_simulated_source
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.nodes.web.base import PageNode
from bio_vision.nodes.web.live_feed import LiveFeed
from bio_vision.nodes.web.steering import DIRECTIONS, ManualSteering
from bio_vision.web.connection import Arguments

SET_ATTENTION_PARAMETERS = "attention/set_parameters_atomically"


class WebNode(PageNode):
    graph = "vap"
    service_types: ClassVar[dict[str, type]] = {
        SET_ATTENTION_PARAMETERS: SetParametersAtomically,
        "gaze/enable": SetBool,
        "gaze/follow": SetParametersAtomically,
        "learner/crops": SetParametersAtomically,
        "learner/delete": SetParametersAtomically,
        "learner/forget": SetParametersAtomically,
        "learner/list": Trigger,
        "learner/pause": SetBool,
        "learner/relabel": SetParametersAtomically,
        "learner/rollback": Trigger,
        "learner/teach": SetParametersAtomically,
    }

    def __init__(self, options: NodeOptions) -> None:
        super().__init__("web", options)
        self._feed = LiveFeed(self, self.server)
        has_mount = self.settings.mount or is_simulated_source(self.settings.source)
        self._steering = ManualSteering(self) if has_mount else None
        self._scene: str | None = None
        self._gaze_state: str | None = None
        self.subscribe_while_viewed(Classification, "scene", self._on_scene, LATCHED_QOS)
        self.subscribe_while_viewed(String, "gaze/state", self._on_gaze_state, LATCHED_QOS)
        self.subscribe_while_viewed(LabelInfo, "labels", self._on_labels, LATCHED_QOS)

    def describe_graph(self) -> dict[str, Any]:
        return {
            "scene": self._scene,
            "gaze": self._gaze_state,
            "has_mount": self._steering is not None,
            "ignore": self._feed.matcher.ignore.value,
        }

    async def run_command(self, name: str, arguments: Arguments) -> str:
        if name == "steer":
            return await self._steer(arguments)
        if isinstance(arguments, dict):
            if name == "learner/crops":
                arguments = arguments | {"key": self.launch_key}
            elif name == SET_ATTENTION_PARAMETERS and set(arguments) != {"ignore"}:
                raise InputError("the page may set only the parameter ignore")
        return await super().run_command(name, arguments)

    async def _steer(self, arguments: Arguments) -> str:
        direction = str(arguments.get("direction") if isinstance(arguments, dict) else None)
        if direction not in DIRECTIONS:
            raise InputError(f"direction is {direction!r}; expected {', '.join(DIRECTIONS)}")
        if self._steering is None:
            raise InputError("there is no mount to steer: set mount")
        if self._gaze_state != "off" and self.count_publishers("gaze/state"):
            await super().run_command("gaze/enable", False)
        self._steering.request_step(direction)
        return f"steering {direction}"

    def _on_scene(self, message: Classification) -> None:
        for result in message.results[:1]:
            self._scene = format_scene_name(result.class_id, result.score) or "uncertain"

    def _on_gaze_state(self, message: String) -> None:
        self._gaze_state = message.data

    def _on_labels(self, message: LabelInfo) -> None:
        self.server.publish_state("labels", sorted(filter(None, msg_to_labels(message))))
