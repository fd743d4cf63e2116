"""Serves commands through standard service types.

A handler returns a message for the user, or raises InputError to fail the call.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any

from pydantic import BaseModel, ValidationError
from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from rclpy.task import Future
from std_srvs.srv import SetBool, Trigger

from bio_vision.core.errors import InputError

POLL_INTERVAL_S = 0.05


def serve_trigger(node: Node, name: str, handler: Callable[[], str]) -> None:
    def on_request(_: Any, response: Any) -> Any:
        response.success, response.message = _run_handler(handler)
        return response

    node.create_service(Trigger, name, on_request)


def serve_set_bool(node: Node, name: str, handler: Callable[[bool], str]) -> None:
    def on_request(request: Any, response: Any) -> Any:
        response.success, response.message = _run_handler(partial(handler, request.data))
        return response

    node.create_service(SetBool, name, on_request)


def serve_arguments[Arguments: BaseModel](
    node: Node,
    name: str,
    arguments_type: type[Arguments],
    handler: Callable[[Arguments], str | Awaitable[str]],
) -> None:
    """The request's parameters are the fields of `arguments_type`.

    `handler` may be a coroutine function that awaits `wait_until`.
    """

    def handle_request(request: Any) -> str | Awaitable[str]:
        values = {
            parameter.name: parameter_value_to_python(parameter.value)
            for parameter in request.parameters
        }
        try:
            arguments = arguments_type.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            field_names = ", ".join(arguments_type.model_fields)
            raise InputError(
                f"{first_error['loc'][0]}: {first_error['msg'].lower()}; "
                f"the arguments are {field_names}"
            ) from None
        return handler(arguments)

    async def on_request(request: Any, response: Any) -> Any:
        try:
            result = handle_request(request)
            reason = await result if isawaitable(result) else result
            response.result = SetParametersResult(successful=True, reason=reason)
        except InputError as error:
            response.result = SetParametersResult(successful=False, reason=str(error))
        return response

    # In the node's default group, a handler that waits would block the node's other callbacks.
    group = ReentrantCallbackGroup() if iscoroutinefunction(handler) else None
    node.create_service(SetParametersAtomically, name, on_request, callback_group=group)


async def wait_until(node: Node, condition: Callable[[], bool]) -> None:
    """Suspends a handler until `condition` holds, while the executor runs other callbacks."""
    future: Future = Future(executor=node.executor)

    def poll_condition() -> None:
        if not future.done() and condition():
            future.set_result(None)

    timer = node.create_timer(POLL_INTERVAL_S, poll_condition, clock=Clock())
    await future
    node.destroy_timer(timer)


def _run_handler(handler: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, handler()
    except InputError as error:
        return False, str(error)
