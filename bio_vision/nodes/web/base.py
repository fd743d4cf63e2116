"""What the web nodes of both graphs share: the server, the graph's health and service calls."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.client import Client
from rclpy.subscription import Subscription

from bio_vision.core.errors import InputError
from bio_vision.nodes.graph_health import GraphHealth
from bio_vision.nodes.runtime.base_node import GraphNode, NodeOptions
from bio_vision.nodes.runtime.client import TEACH_TIMEOUT_S, build_request, read_response
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.web.connection import Arguments
from bio_vision.web.server import PageServer
from bio_vision.web.settings import WebSettings

log = logging.getLogger(__name__)

DISCOVERY_TIMEOUT_S = 2.0
POLL_INTERVAL_S = 0.02
STATUS_INTERVAL_S = 0.35


class PageNode(GraphNode):
    """Subscribes to the graph only while a browser is connected."""

    graph: ClassVar[str]
    service_types: ClassVar[dict[str, type]]
    """The services that the page may call, by name."""

    def __init__(self, name: str, options: NodeOptions) -> None:
        super().__init__(name, options, WebSettings)
        self._page_clients: dict[str, Any] = {
            service: self.create_client(service_type, service)
            for service, service_type in self.service_types.items()
        }
        self._health = GraphHealth(self.get_namespace())
        self._next_status_s = 0.0
        self.server = self._start_server(options.camera_index)
        self.subscribe_while_viewed(DiagnosticArray, "/diagnostics", self._health.on_diagnostics)
        self.periodic_callbacks.append(self._publish_status)

    @property
    def clients(self) -> Iterator[Client]:
        """The clients that the executor waits on. Like services, they would slow every frame."""
        return super().clients if self.is_serving_requests else iter(())

    @property
    def subscriptions(self) -> Iterator[Subscription]:
        """Latched topics change rarely, so they too are polled only with the services."""
        for subscription in super().subscriptions:
            if self.is_serving_requests or subscription.qos_profile is not LATCHED_QOS:
                yield subscription

    def close(self) -> None:
        self.server.close()

    def subscribe_while_viewed(self, *arguments: Any) -> None:
        subscribe_while(self, self.server.has_viewers, *arguments)

    def describe_graph(self) -> dict[str, Any]:
        """Returns this graph's own fields of the page's status."""
        return {}

    async def run_command(self, name: str, arguments: Arguments) -> str:
        """Calls one of `service_types`, from the server's thread."""
        if name not in self.service_types:
            raise InputError(f"unknown command {name!r}")
        service_type, request = build_request(arguments)
        if service_type is not self.service_types[name]:
            raise InputError(f"{name} takes a {self.service_types[name].__name__} request")
        client = self._page_clients[name]
        if not await _wait_until(client.service_is_ready, DISCOVERY_TIMEOUT_S):
            raise InputError(f"no running node offers {client.service_name}")
        future = client.call_async(request)
        await _wait_until(lambda: future.done() or not client.service_is_ready(), TEACH_TIMEOUT_S)
        if not future.done():
            client.remove_pending_request(future)
            raise InputError(f"{client.service_name} did not respond")
        return read_response(future, client.service_name)

    async def _run_command_if_active(self, name: str, arguments: Arguments) -> str:
        if not self.is_active:
            raise InputError(f"{self.get_fully_qualified_name()} is inactive")
        return await self.run_command(name, arguments)

    def _start_server(self, camera_index: int) -> PageServer:
        settings = self.settings
        port = settings.web_port + camera_index * ("web_port" not in settings.model_fields_set)
        # Saved, so that an open page still works after a respawn.
        generated_token = self.saved_state.values.get("token") or secrets.token_urlsafe(18)
        self.saved_state.save_values(token=generated_token)
        server = PageServer(
            settings.web_host,
            port,
            settings.web_token or generated_token,
            self._run_command_if_active,
            is_token_optional=not settings.web_token,
        )
        url = server.url
        if server.is_token_required and not settings.web_token:
            url = url.with_query(token=generated_token)
        # Not the node's logger, which would publish the token on /rosout.
        log.info("the page of %s is at %s", self.get_namespace(), url)
        return server

    def _publish_status(self) -> None:
        if not self.server.has_viewers():
            if self._health.nodes:
                self._health.nodes.clear()
                self.server.publish_state("status", None)
        elif time.monotonic() >= self._next_status_s:
            self._next_status_s = time.monotonic() + STATUS_INTERVAL_S
            identity = {"graph": self.graph, "namespace": self.get_namespace()}
            status = identity | self._health.build_summary() | self.describe_graph()
            self.server.publish_state("status", status)


async def _wait_until(condition: Callable[[], bool], timeout_s: float) -> bool:
    """Polls, since rclpy's futures cannot wake an asyncio loop in another thread."""
    deadline_s = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline_s:
        await asyncio.sleep(POLL_INTERVAL_S)
    return condition()
