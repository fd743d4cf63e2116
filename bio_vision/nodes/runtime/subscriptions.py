"""Subscriptions that exist only while their messages are needed."""

from collections.abc import Callable
from typing import Any

from rclpy.subscription import Subscription

from bio_vision.nodes.runtime.base_node import GraphNode


class LazySubscription:
    """Subscribes only while `get_condition()` is truthy, to avoid receiving unused messages.

    `subscribe` receives the condition's value, and is called again whenever that value changes.
    """

    def __init__(
        self,
        node: GraphNode,
        get_condition: Callable[[], Any],
        subscribe: Callable[[Any], Subscription],
    ) -> None:
        self._node, self._subscribe = node, subscribe
        self._subscription: Subscription | None = None
        self._condition: object = None
        node.periodic_callbacks.append(lambda: self._update_subscription(get_condition()))
        node.deactivate_callbacks.append(lambda: self._update_subscription(None))

    def _update_subscription(self, condition: object) -> None:
        if condition != self._condition:
            if self._subscription is not None:
                self._node.destroy_subscription(self._subscription)
            self._condition = condition
            self._subscription = self._subscribe(condition) if condition else None


def subscribe_while(node: GraphNode, is_enabled: Callable[[], object], *arguments: Any) -> None:
    """Keeps `node.subscribe(*arguments)` while `is_enabled()` holds."""
    LazySubscription(node, is_enabled, lambda _: node.subscribe(*arguments))
