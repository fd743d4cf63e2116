"""Finds the joints of the controller that subscribes to a trajectory topic.

By default joint_trajectory_controller rejects a trajectory that does not name exactly its joints.
"""

from functools import partial
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.client import Client

from bio_vision.nodes.runtime.base_node import GraphNode

JOINTS_PARAMETER = "joints"


class ControllerJoints:
    def __init__(self, node: GraphNode, topic: str, required_joints: list[str]) -> None:
        """Reads JOINTS_PARAMETER of each subscriber of `topic` that has `required_joints`."""
        self.names: list[str] = []
        """Empty until a controller has responded."""
        self._node, self._topic, self._required_joints = node, topic, set(required_joints)
        self._clients: dict[str, Client] = {}
        self._queried_endpoints: set[bytes] = set()
        node.periodic_callbacks.append(self._query_subscribers)

    def _query_subscribers(self) -> None:
        # By endpoint, since a controller that is configured again may have other joints.
        for subscriber in self._node.get_subscriptions_info_by_topic(self._topic):
            name = f"{subscriber.node_namespace.rstrip('/')}/{subscriber.node_name}"
            endpoint, service = bytes(subscriber.endpoint_gid), f"{name}/get_parameters"
            is_own = name == self._node.get_fully_qualified_name()
            if is_own or endpoint in self._queried_endpoints:
                continue
            if service not in self._clients and self._node.count_services(service):
                self._clients[service] = self._node.create_client(GetParameters, service)
            if (client := self._clients.get(service)) and client.service_is_ready():
                self._queried_endpoints.add(endpoint)
                response = client.call_async(GetParameters.Request(names=[JOINTS_PARAMETER]))
                response.add_done_callback(partial(self._on_response, service))

    def _on_response(self, service: str, response: Any) -> None:
        # An idle client would be in every wait set of the executor.
        if client := self._clients.pop(service, None):
            self._node.destroy_client(client)
        for value in response.result().values:
            if self._required_joints <= set(value.string_array_value):
                self.names = list(value.string_array_value)
