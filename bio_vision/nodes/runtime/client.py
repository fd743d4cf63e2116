"""Calls a service of a running node, for the command line and the web node."""

import time
from typing import Any

from bio_vision.core.errors import InputError
from bio_vision.nodes.runtime.dds import init_ros

SERVICE_DISCOVERY_TIMEOUT_S = 10.0
RESPONSE_TIMEOUT_S = 60.0
TEACH_TIMEOUT_S = 900.0
"""The first teaching may download and convert a model."""

type ServiceArguments = dict[str, Any] | bool | None
"""For a SetParametersAtomically, a SetBool or a Trigger service."""


def call_service(
    namespace: str,
    service: str,
    arguments: ServiceArguments = None,
    timeout_s: float = RESPONSE_TIMEOUT_S,
) -> str:
    """Calls `service` and returns its message.

    Raises:
        InputError: The service is missing, times out or reports failure.
    """
    with init_ros():
        node = create_command_node(namespace)
        future = send_request(node, service, *build_request(arguments), timeout_s)
        return read_response(future, node.resolve_service_name(service), timeout_s)


def send_request(
    node: Any, service: str, service_type: type, request: Any, timeout_s: float = RESPONSE_TIMEOUT_S
) -> Any:
    """Spins `node` until the response or its timeout, and returns the response's future."""
    import rclpy

    client = node.create_client(service_type, service)
    deadline = time.monotonic() + SERVICE_DISCOVERY_TIMEOUT_S
    while not client.service_is_ready():  # wait_for_service polls at only 4 Hz.
        if time.monotonic() > deadline:
            raise InputError(f"no running node offers {client.service_name}")
        time.sleep(0.01)
    future = client.call_async(request)
    rclpy.spin_until_future_complete(node, future, timeout_sec=timeout_s)
    return future


def create_command_node(namespace: str) -> Any:
    import rclpy
    from rclpy.exceptions import NameValidationException

    try:
        return rclpy.create_node("bio_vision_command", namespace=namespace)
    except NameValidationException:
        raise InputError(f"{namespace!r} is not a ROS namespace") from None


def build_request(arguments: ServiceArguments) -> tuple[type, Any]:
    """Returns the service's type and its request."""
    from rcl_interfaces.srv import SetParametersAtomically
    from rclpy.parameter import Parameter
    from std_srvs.srv import SetBool, Trigger

    if arguments is None:
        return Trigger, Trigger.Request()
    if isinstance(arguments, bool):
        return SetBool, SetBool.Request(data=arguments)
    parameters = [
        Parameter(name, value=value).to_parameter_msg() for name, value in arguments.items()
    ]
    return SetParametersAtomically, SetParametersAtomically.Request(parameters=parameters)


def read_response(future: Any, service_name: str, timeout_s: float = RESPONSE_TIMEOUT_S) -> str:
    """Returns the response's message. Raises InputError if it is missing or reports failure."""
    if not future.done():
        raise InputError(f"{service_name} did not respond within {timeout_s:.0f} s")
    response = future.result()
    if hasattr(response, "result"):
        is_successful, text = response.result.successful, response.result.reason
    else:
        is_successful, text = response.success, response.message
    if not is_successful:
        raise InputError(text)
    return text
