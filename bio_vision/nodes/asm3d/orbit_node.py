"""The base class of the ASM-3D nodes, which resolves the names of the orbit camera's topics."""

from pathlib import PurePosixPath

from bio_vision.core.setting_field import SettingGroup
from bio_vision.nodes.asm3d.settings import Asm3dSettings
from bio_vision.nodes.runtime.base_node import GraphNode, NodeOptions

SIMULATED_CAMERA_NAMESPACE = "orbit"


class OrbitNode(GraphNode):
    def __init__(self, name: str, options: NodeOptions, group: type[SettingGroup]) -> None:
        self._is_self_contained = {"cube_simulator", "active_camera"} <= options.launched_nodes
        super().__init__(name, options, group)

    def complete_settings(self, settings: Asm3dSettings) -> Asm3dSettings:
        if settings.camera_namespace == "auto":
            namespace = SIMULATED_CAMERA_NAMESPACE if self._is_self_contained else ""
            settings = settings.model_copy(update={"camera_namespace": namespace})
        if "image_topic" in settings.model_fields_set:
            return settings
        image_topic = str(PurePosixPath(settings.camera_namespace, settings.image_topic))
        return settings.model_copy(update={"image_topic": image_topic})

    def get_camera_topic(self, name: str) -> str:
        return str(PurePosixPath(self.settings.camera_namespace, name))
