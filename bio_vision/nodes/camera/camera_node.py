"""The camera node: publishes a frame source, and drives its mount."""

from contextlib import ExitStack
from functools import partial

from bio_vision.cameras import Source
from bio_vision.cameras.mount import Mount
from bio_vision.mounts.factory import open_configured_source, open_hardware
from bio_vision.mounts.settings import MountSettings
from bio_vision.nodes.camera.mount_controller import MountController, MountPoller
from bio_vision.nodes.camera.reconnect import connect_when_available
from bio_vision.nodes.camera.source_publisher import SourcePublisher
from bio_vision.nodes.camera.topic_relay import TopicRelay
from bio_vision.nodes.runtime.base_node import GraphNode, NodeOptions
from bio_vision.nodes.settings import CameraSettings, JointSettings


class CameraNode(GraphNode):
    def __init__(self, options: NodeOptions) -> None:
        super().__init__("camera", options, CameraSettings, MountSettings, JointSettings)
        self._resources = ExitStack()
        self._controller: MountController | None = None
        connect_when_available(self, partial(open_hardware, self.settings), self._on_mount)

    def close(self) -> None:
        self._resources.close()

    def _on_mount(self, mount: Mount | None) -> None:
        if mount is not None:
            self._controller = MountController(self, mount)
            self._resources.callback(MountPoller(self, self._controller).close)
        if self.settings.source.startswith("topic:"):
            TopicRelay(self, self._controller)
        else:
            connect_when_available(
                self,
                partial(open_configured_source, self.settings.source, self.settings),
                self._on_source,
            )

    def _on_source(self, source: Source) -> None:
        self._resources.callback(SourcePublisher(self, source, self._controller).close)
