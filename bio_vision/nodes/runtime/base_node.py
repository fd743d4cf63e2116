"""The base class of all nodes: settings as parameters, a lifecycle and diagnostics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.service import Service
from rclpy.subscription import Subscription
from rclpy.time_source import CLOCK_TOPIC
from rclpy.waitable import Waitable
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from bio_vision.cameras.address import hide_passwords
from bio_vision.core.setting_field import SettingGroup
from bio_vision.nodes.conversions.stamps import NS_PER_S
from bio_vision.nodes.names import DEFAULT_NAMESPACE
from bio_vision.nodes.runtime.diagnostics import NodeDiagnostics
from bio_vision.nodes.runtime.intra_process import IntraProcessBus, IntraProcessPublisher
from bio_vision.nodes.runtime.parameters import ParameterBinding
from bio_vision.nodes.runtime.saved_state import SavedState
from bio_vision.nodes.runtime.simulated_clock import SimulatedClock
from bio_vision.nodes.runtime.topics import DEFAULT_QOS, INTERNAL_QOS
from bio_vision.nodes.schema import get_setting_schemas

ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


@dataclass(frozen=True)
class NodeOptions:
    """The options that a process passes to each of its nodes."""

    load_settings: Callable[[dict[str, Any]], Any]
    """Returns the graph's settings, given the node's ROS parameter overrides."""
    namespace: str = ""
    """Overrides the process's namespace, when it serves several cameras."""
    restart_count: int = 0
    simulated_clock: SimulatedClock = field(default_factory=SimulatedClock)
    state_directory: str = ""
    launch_key: str = ""
    camera_index: int = 0
    launched_nodes: frozenset[str] = frozenset()
    """The nodes of the launch, in any process. Empty under `ros2 run`."""
    bus: IntraProcessBus = field(default_factory=IntraProcessBus)


class GraphNode(LifecycleNode):
    """A lifecycle node that starts active. While it is inactive, its callbacks do not run.

    A subclass's constructor takes only a NodeOptions. Any method may raise InputError.
    """

    dynamic_settings: tuple[str, ...] = ()
    """The LIVE_SETTINGS whose changes trigger `apply_settings`."""

    def __init__(self, name: str, options: NodeOptions, *groups: type[SettingGroup]) -> None:
        """The settings of `groups` become this node's parameters."""
        remapping = (
            ["--ros-args", "-r", f"__ns:={options.namespace}"] if options.namespace else None
        )
        self.is_active = False
        self.is_serving_requests = True
        """Whether the executor's wait set includes the services, QoS events and /clock."""
        self._has_ros_timer = False
        self._simulated_clock, self.bus = options.simulated_clock, options.bus
        self._overrides: dict[str, Any] | None = None
        own_attributes = set(vars(self))
        super().__init__(
            name,
            namespace=DEFAULT_NAMESPACE,
            cli_args=remapping,
            automatically_declare_parameters_from_overrides=True,
        )
        self._inherited_attributes = set(vars(self)) - own_attributes
        self.settings = self.complete_settings(options.load_settings(self._overrides or {}))
        self.saved_state = SavedState(
            options.state_directory, self.get_fully_qualified_name(), self.warn
        )
        if self.settings.use_sim_time:
            self.set_parameters([Parameter("use_sim_time", value=True)])
        schemas = {schema.name: schema for group in groups for schema in get_setting_schemas(group)}
        ParameterBinding(
            self,
            self.settings,
            self.saved_state,
            schemas.values(),
            self.dynamic_settings,
            self.apply_settings,
        )
        self.labels: tuple[str, ...] = ()
        """The class names, if the node uses them."""
        self.periodic_callbacks: list[Callable[[], None]] = []
        """Called several times a second, between callbacks."""
        self.deactivate_callbacks: list[Callable[[], None]] = []
        """Called on deactivation, to release resources that would still use CPU time."""
        self.is_loading = False
        """While true, Ctrl-C interrupts the running callback instead of waiting for it."""
        self.is_finished = False
        """Set this to end the process, and so the launch."""
        self.restart_count, self.launch_key = options.restart_count, options.launch_key
        self.diagnostics = NodeDiagnostics(None if self.settings.lockstep else self.get_time_s)
        self.diagnostics.value_providers.append(lambda: {"restarts": self.restart_count})
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)
        self.trigger_configure()
        self.trigger_activate()

    def restore_lifecycle_state(self) -> None:
        """Deactivates a respawned node that was inactive. Call it after the constructor."""
        if not self.saved_state.values.get("is_active", True):
            self.trigger_deactivate()

    def complete_settings(self, settings: Any) -> Any:
        """Returns `settings` with the defaults that depend on this node filled in."""
        return settings

    def apply_settings(self, settings: Any) -> None:
        """Applies changed settings, or rejects them with InputError."""

    def close(self) -> None:
        """Releases the node's resources, while it can still publish."""

    def declare_parameters(
        self, namespace: str, parameters: Any, ignore_override: bool = False
    ) -> list[Parameter]:
        """Records, without declaring them, the overrides that rclpy's constructor passes first.

        Declaring them would publish a camera's password on /parameter_events.
        """
        if self._overrides is not None:
            return super().declare_parameters(namespace, parameters, ignore_override)
        self._overrides = {
            name: value for name, value, _ in parameters if not name.startswith(ROS_PARAMETERS)
        }
        return []

    def destroy_node(self) -> None:
        super().destroy_node()
        # rclpy leaves the lifecycle state machine to the garbage collector. Until it is released,
        # DDS neither unregisters from its peers nor frees its shared memory.
        for name in self._inherited_attributes:
            delattr(self, name)

    @property
    def services(self) -> Iterator[Service]:
        """The services that the executor waits on."""
        return super().services if self.is_serving_requests else iter(())

    @property
    def waitables(self) -> Iterator[Waitable]:
        """The QoS event handlers that the executor waits on."""
        return super().waitables if self.is_serving_requests else iter(())

    @property
    def subscriptions(self) -> Iterator[Subscription]:
        """The subscriptions that the executor waits on.

        While the node is inactive, latched messages stay queued and `subscribe` drops the others.
        """
        has_clock = self.is_serving_requests or self._has_ros_timer
        for subscription in super().subscriptions:
            if subscription.topic == CLOCK_TOPIC and not has_clock:
                continue
            if self.bus.is_delivered_locally(subscription):
                continue
            if self.is_active or subscription.qos_profile.durability == DurabilityPolicy.VOLATILE:
                yield subscription

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        if self.diagnostics.watchdog is not None:
            self.diagnostics.watchdog.restart()
        self.is_active = True
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.is_active = False
        # In lockstep the whole graph pauses instead.
        for callback in () if self.settings.lockstep else self.deactivate_callbacks:
            callback()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_deactivate(state)

    def get_clock(self) -> Clock:
        clock: Any = super().get_clock()
        return self._simulated_clock.get_clock() if clock.ros_time_is_active else clock

    def add_timer(self, period_s: float, callback: Callable[[], None]) -> None:
        """Calls `callback` every `period_s` of ROS time while the node is active."""
        self._has_ros_timer = True
        self.create_timer(period_s, self._run_if_active(callback))

    def _run_if_active(self, callback: Callable[..., None]) -> Callable[..., None]:
        @wraps(callback)  # rclpy reads the signature, to decide whether to pass the message info.
        def wrapper(*arguments: Any) -> None:
            if self.is_active:
                callback(*arguments)

        return wrapper

    # rclpy's default QoS warnings add two entities per topic to every wait of the executor.
    def advertise(self, message_type: type, topic: str, qos: QoSProfile = DEFAULT_QOS) -> Publisher:
        event_callbacks = PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(message_type, topic, qos, event_callbacks=event_callbacks)

    def advertise_frames(
        self, topic: str, encode: Callable[[Any, Header], ImageMessage]
    ) -> IntraProcessPublisher:
        """For an internal topic of frames. Its subscribers may receive a LocalMessage."""
        publisher = self.advertise(ImageMessage, topic, INTERNAL_QOS)
        return IntraProcessPublisher(self.bus, publisher, encode, self.settings.lockstep)

    def subscribe(
        self,
        message_type: type,
        topic: str,
        callback: Callable[..., None],
        qos: QoSProfile = DEFAULT_QOS,
    ) -> Subscription:
        event_callbacks = SubscriptionEventCallbacks(use_default_callbacks=False)
        callback = self._run_if_active(callback)
        subscription = self.create_subscription(
            message_type, topic, callback, qos, event_callbacks=event_callbacks
        )
        is_latched = qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
        self.bus.add_subscription(subscription, callback, lambda: is_latched and not self.is_active)
        return subscription

    def destroy_subscription(self, subscription: Subscription) -> bool:
        self.bus.remove_subscription(subscription)
        return super().destroy_subscription(subscription)

    def warn(self, text: str) -> None:
        if self.diagnostics.record_warning(text):
            self.get_logger().warning(hide_passwords(text))

    def get_status(self) -> DiagnosticStatus:
        status = self.diagnostics.get_status(self.is_active)
        status.name, status.hardware_id = self.get_fully_qualified_name(), self.get_namespace()
        return status

    def get_time_s(self) -> float:
        return self.get_clock().now().nanoseconds / NS_PER_S

    def _change_state(self, change_state: Callable[..., Any], request: Any, response: Any) -> Any:
        try:
            response = change_state(request, response)
        except RuntimeError:  # In Jazzy an invalid transition would terminate the node.
            response.success = False
        self.saved_state.save_values(is_active=self.is_active)
        return response
