"""Retries the connection to an unavailable camera or mount."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bio_vision.cameras.address import hide_passwords
from bio_vision.cameras.live import RETRY_INTERVAL_S
from bio_vision.core.errors import DeviceUnavailableError, InputError
from bio_vision.nodes.runtime.base_node import GraphNode


def connect_when_available[Device](
    node: GraphNode, connect: Callable[[], Device], on_connected: Callable[[Device], None]
) -> None:
    """Calls `on_connected` now or, if the device is unavailable, from a later periodic callback.

    Raises:
        InputError: The device is reachable and rejects the first attempt.
    """
    try:
        device = connect()
    except DeviceUnavailableError as error:
        _report_unavailable(node, error)
    else:
        on_connected(device)
        return
    # Connecting can take seconds, and other cameras may share the process.
    futures = [ThreadPoolExecutor(1, "reconnect").submit(connect_with_retry, node, connect)]

    def poll_connection() -> None:
        if futures and futures[0].done():
            on_connected(futures.pop().result())

    node.periodic_callbacks.append(poll_connection)


def connect_with_retry[Device](node: GraphNode, connect: Callable[[], Device]) -> Device:
    """Retries after any InputError, since a booting device may reject connections briefly."""
    while True:
        if node.is_active:
            try:
                device = connect()
            except InputError as error:
                _report_unavailable(node, error)
            else:
                node.diagnostics.connection_error = None
                return device
        time.sleep(RETRY_INTERVAL_S)


def _report_unavailable(node: GraphNode, error: InputError) -> None:
    if node.diagnostics.connection_error != str(error):
        node.diagnostics.connection_error = str(error)
        node.get_logger().warning(f"{hide_passwords(str(error))}; waiting for it")
