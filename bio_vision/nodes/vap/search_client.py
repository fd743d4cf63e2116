"""Calls the asm3d graph's `search` for an uncertain track, and labels the track with the result."""

from rclpy.client import Client
from rclpy.task import Future
from std_srvs.srv import Trigger
from vision_msgs.msg import Classification

from bio_vision.core.labels import find_class_index
from bio_vision.core.records import TrackTable
from bio_vision.nodes.names import NOT_FOUND
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.vap.search_labels import SearchLabeler


class SearchClient:
    def __init__(self, node: GraphNode) -> None:
        self._node, self._labeler = node, SearchLabeler(node.settings)
        self._client: Client = node.create_client(Trigger, "search")
        # Not latched, which would deliver the result of an earlier search.
        node.subscribe(Classification, "search_result", self._on_result)

    def label_tracks(self, table: TrackTable, stamp: float) -> TrackTable:
        table = self._labeler.update(table, self._node.labels, stamp)
        if self._labeler.should_search:
            if self._client.service_is_ready() and self._node.count_publishers("search_result"):
                self._labeler.start_search()
                self._client.call_async(Trigger.Request()).add_done_callback(self._on_response)
            else:
                self._node.warn("orbit_search needs the asm3d graph in this namespace")
        return table

    def _on_response(self, future: Future) -> None:
        if (response := future.result()) and not response.success:
            self._node.warn(f"the search was refused: {response.message}")
            self._labeler.finish_search("")

    def _on_result(self, message: Classification) -> None:
        if not self._labeler.is_searching:
            return
        name = next((each.class_id for each in message.results if each.class_id != NOT_FOUND), "")
        if name and find_class_index(name, self._node.labels) is None:
            self._node.warn(f"the search found {name!r}: give both graphs the same memory")
        self._labeler.finish_search(name)
