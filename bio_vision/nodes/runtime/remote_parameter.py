"""Mirrors a string parameter of another node in the same namespace."""

from rcl_interfaces.msg import ParameterEvent, ParameterType, ParameterValue
from rcl_interfaces.srv import GetParameters
from rclpy.client import Client
from rclpy.qos import qos_profile_parameter_events
from rclpy.task import Future

from bio_vision.nodes.runtime.base_node import GraphNode


class RemoteParameter:
    """`value` starts as this node's own setting or saved value, and then mirrors the remote one."""

    def __init__(self, node: GraphNode, node_name: str, parameter_name: str) -> None:
        self._state_key = f"{node_name}/{parameter_name}"
        self.value: str = node.saved_state.values.get(
            self._state_key, getattr(node.settings, parameter_name)
        )
        self._node, self._parameter_name = node, parameter_name
        self._full_node_name = f"{node.get_namespace().rstrip('/')}/{node_name}"
        self._client: Client = node.create_client(GetParameters, f"{node_name}/get_parameters")
        self._request: Future | None = None
        self._has_event = False
        # Not `subscribe`, which drops messages while the node is inactive.
        node.create_subscription(
            ParameterEvent, "/parameter_events", self._on_event, qos_profile_parameter_events
        )
        node.periodic_callbacks.append(self._request_once)

    def _request_once(self) -> None:
        """Events report only what changes after this node has started."""
        if self._request is None and self._client.service_is_ready():
            request = GetParameters.Request(names=[self._parameter_name])
            self._request = self._client.call_async(request)
            self._request.add_done_callback(self._on_response)

    def _on_response(self, future: Future) -> None:
        # A response that is handled after an event may be older than it.
        if (response := future.result()) and not self._has_event:
            for value in response.values:
                self._set_value(value)

    def _on_event(self, event: ParameterEvent) -> None:
        if event.node == self._full_node_name:
            for parameter in (*event.new_parameters, *event.changed_parameters):
                if parameter.name == self._parameter_name:
                    self._has_event = True
                    self._set_value(parameter.value)

    def _set_value(self, value: ParameterValue) -> None:
        if value.type == ParameterType.PARAMETER_STRING:
            self.value = value.string_value
            self._node.saved_state.save_values(**{self._state_key: self.value})
