"""A network camera that is unavailable, disconnects, is deactivated or rejects the password."""

import threading
from contextlib import contextmanager

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image

from test.cameras.conftest import FakeNetworkCamera

OK, ERROR = DiagnosticStatus.OK, DiagnosticStatus.ERROR


class BootingCamera(FakeNetworkCamera):
    """Binds its port, but refuses connections outside `accept_connections`."""

    def server_activate(self):
        pass

    @contextmanager
    def accept_connections(self):
        super().server_activate()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield
        finally:
            self.stopped.set()
            self.shutdown()


def test_camera_reconnects_after_boot_outage_and_deactivation_on_simulated_time(observer):
    clock = observer.node.create_publisher(Clock, "/clock", 1)
    observer.node.create_timer(0.05, lambda: clock.publish(Clock(clock=Time(sec=77))))
    images = observer.collect_messages(Image, "image_raw", 1)
    statuses = []

    def wait_for_camera_status(condition):
        statuses.append(observer.wait_for_status("camera", condition))

    with BootingCamera("http") as camera:
        observer.launch_graph(
            f"source:={camera.get_address()}", "only:=camera", "use_sim_time:=true"
        )
        wait_for_camera_status(
            lambda status: status.level == ERROR and "127.0.0.1" in status.message
        )
        assert "waiting for it" in observer.log
        with camera.accept_connections():
            observer.wait_until(lambda: images and 76 <= images[-1].header.stamp.sec <= 77)
            wait_for_camera_status(
                lambda status: (
                    status.level == OK and 0 <= float(status.values.get("delay_ms", -1)) < 1000
                )
            )

            camera.stalled.set()
            wait_for_camera_status(lambda status: status.level != OK)
            camera.password = "changed"
            camera.disconnect_requested.set()
            wait_for_camera_status(
                lambda status: status.level == ERROR and "127.0.0.1" in status.message
            )
            camera.password = "hunter2"
            camera.stalled.clear()
            wait_for_camera_status(lambda status: status.level == OK)

            connection_count = camera.connection_count
            assert observer.change_state("camera", "deactivate")
            wait_for_camera_status(lambda status: status.values["rate_hz"] == "0.0")
            assert observer.change_state("camera", "activate")
            observer.wait_until(lambda: camera.connection_count > connection_count)
            wait_for_camera_status(lambda status: float(status.values["rate_hz"]) > 0)
            assert observer.interrupt_and_wait() == 0
    assert "hunter2" not in f"{statuses}{observer.log}"


def test_wrong_password_ends_the_launch_without_retry(observer):
    with BootingCamera("http") as camera, camera.accept_connections():
        observer.launch_graph(f"source:={camera.get_address('guess')}", "only:=camera")
        assert observer.wait_for_exit() == 2
    (line,) = observer.log.splitlines()
    assert "127.0.0.1" in line and "guess" not in line
