import os
import random
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from types import SimpleNamespace

import psutil
import pytest

WAIT_TIMEOUT_S = float(os.environ.get("BIO_VISION_TEST_TIMEOUT_S", 60))
MAX_CONVERSION_S = 600
"""Time spent on a model's first download and conversion does not count against a wait."""
CONVERSION_POLL_INTERVAL_S = 1.0
DRAIN_TIMEOUT_S = 20
DOMAINS = range(40, 100)
"""Their ports lie below Linux's ephemeral range."""


def is_converting_model():
    """Whether a descendant of this process is converting a model."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "bio_vision.models.convert" in child.cmdline():
                return True
    return False


class Observer:
    """An rclpy node in the test process, which launches a graph and inspects it."""

    def __init__(self, directory, context, namespace=None):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor

        self.namespace = namespace or f"test_{uuid.uuid4().hex[:8]}"
        self.node = rclpy.create_node("observer", namespace=self.namespace, context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.directory, self.process = directory, None

    def launch_graph(self, *arguments, graph="vap"):
        command = ["launch", graph, f"namespace:={self.namespace}", *arguments]
        environment = os.environ | {"XDG_DATA_HOME": str(self.directory)}
        environment = {k: v for k, v in environment.items() if not k.endswith("_PROFILES_FILE")}
        with (self.directory / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "bio_vision", *command], stderr=log, env=environment
            )

    def run_command(self, *arguments):
        """Runs a subcommand while spinning. Returns its exit status, stdout and stderr."""
        command = [
            sys.executable,
            "-m",
            "bio_vision",
            *map(str, arguments),
            "--namespace",
            self.namespace,
        ]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.wait_until(lambda: process.poll() is not None)
        return process.returncode, *process.communicate()

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def collect_messages(self, message_type, topic, qos=1000):
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, qos)
        return messages

    def wait_until(self, condition, describe_failure=str):
        """Spins until `condition()` is truthy. Fails after WAIT_TIMEOUT_S."""
        start_s = polled_s = time.monotonic()
        deadline_s = start_s + WAIT_TIMEOUT_S
        while not condition():
            now_s = time.monotonic()
            if now_s - polled_s > CONVERSION_POLL_INTERVAL_S:
                if now_s - start_s < MAX_CONVERSION_S and is_converting_model():
                    deadline_s += now_s - polled_s
                polled_s = now_s
            assert now_s < deadline_s, f"{describe_failure()}\n{self.log}"
            if self.process is not None and self.process.poll() is not None:
                # Its last messages may still be queued.
                deadline_s = min(deadline_s, now_s + DRAIN_TIMEOUT_S)
            self.executor.spin_once(0.05)

    def wait_for_messages(self, messages, count):
        """Waits for `count` messages. The timeout applies to each, not to their total."""
        for index in range(count):
            self.wait_until(lambda index=index: len(messages) > index)

    def wait_for_exit(self):
        self.wait_until(lambda: self.process.poll() is not None)
        return self.process.returncode

    def call_service(self, service_type, service, **request):
        client = self.node.create_client(service_type, service)
        self.wait_until(client.service_is_ready)
        future = client.call_async(service_type.Request(**request))
        self.wait_until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set_parameters(self, node, **values):
        from rcl_interfaces.srv import SetParametersAtomically
        from rclpy.parameter import Parameter

        parameters = [
            Parameter(name, value=value).to_parameter_msg() for name, value in values.items()
        ]
        service = f"{node}/set_parameters_atomically"
        return self.call_service(SetParametersAtomically, service, parameters=parameters).result

    def change_state(self, node, transition):
        from lifecycle_msgs.msg import Transition
        from lifecycle_msgs.srv import ChangeState

        request = Transition(label=transition)
        return self.call_service(ChangeState, f"{node}/change_state", transition=request).success

    def wait_for_status(self, node, condition):
        """Returns the node's next diagnostic status that meets `condition`."""

        def find_status():
            for status in (status for message in self._diagnostics for status in message.status):
                if status.name == f"/{self.namespace}/{node}":
                    values = {pair.key: pair.value for pair in status.values}
                    parsed = SimpleNamespace(
                        level=status.level, message=status.message, values=values
                    )
                    if condition(parsed):
                        return parsed

        self._diagnostics.clear()
        self.wait_until(find_status)
        return find_status()

    @cached_property
    def _diagnostics(self):
        from diagnostic_msgs.msg import DiagnosticArray

        return self.collect_messages(DiagnosticArray, "/diagnostics")

    def interrupt_and_wait(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait_for_exit()

    def close(self):
        if self.process is not None:
            self.process.terminate()  # A killed process would leave its shared memory behind.
            self.process.wait()
        self.node.destroy_node()


@contextmanager
def reserve_domain():
    """Reserves a ROS domain id that no concurrent test uses, in any process."""
    with socket.socket(socket.AF_UNIX) as lock_socket:
        # Random, since DDS keeps a killed participant until its lease expires.
        for domain in random.sample(DOMAINS, len(DOMAINS)):
            with suppress(OSError):
                lock_socket.bind(f"\0bio_vision_test_domain_{domain}")
                break
        assert lock_socket.getsockname(), "every domain is taken"
        yield domain


@contextmanager
def create_observer(directory):
    import rclpy

    from bio_vision.nodes.runtime.dds import get_dds_environment

    with reserve_domain() as domain, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        patch.setenv("ROS_DOMAIN_ID", str(domain))
        for name, value in get_dds_environment(has_external_images=False).items():
            patch.setenv(name, value)
        context = rclpy.Context()
        context.init()
        with closing(Observer(directory, context)) as instance:
            yield instance
        context.shutdown()


@pytest.fixture
def observer(tmp_path):
    with create_observer(tmp_path) as instance:
        yield instance
