"""Both launch files under the real `ros2 launch`. Skipped where that is not installed."""

import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from bio_vision.nodes.launch.registry import EXECUTABLES
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from test.nodes.fakes import FAKE_DETECTOR_ARGUMENTS, start_fake_detector

pytestmark = pytest.mark.skipif(
    not (shutil.which("ros2") and find_spec("ros2launch")), reason="ros2 launch is not installed"
)
ROOT = Path(__file__).parents[3]
INCLUDING_FILE = """
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription
from launch_ros.actions import PushRosNamespace

def generate_launch_description():
    arguments = {{"namespace": "front", "only": "itc,depth", "composed": "false", "robot": "r2"}}
    included = IncludeLaunchDescription({path!r}, launch_arguments=arguments.items())
    return LaunchDescription([GroupAction([PushRosNamespace({namespace!r}), included])])
"""


@pytest.fixture
def ros2_launch(observer, tmp_path):
    """Runs `ros2 launch` with this checkout as the package bio_vision."""
    prefix = tmp_path / "install"
    for directory in ("lib/bio_vision", "share/ament_index/resource_index/packages"):
        (prefix / directory).mkdir(parents=True)
    (prefix / "share/ament_index/resource_index/packages/bio_vision").touch()
    shutil.copytree(ROOT / "launch", prefix / "share/bio_vision/launch")
    for name in EXECUTABLES:
        script = prefix / "lib/bio_vision" / name
        script.write_text(
            f"#!{sys.executable}\nimport sys\nsys.path.insert(0, {str(ROOT)!r})\n"
            "from bio_vision.nodes.launch.entry_point import main\nmain()\n"
        )
        script.chmod(0o755)

    def start_launch(*arguments):
        environment = os.environ | {"XDG_DATA_HOME": str(tmp_path), "ROS_LOG_DIR": str(tmp_path)}
        for name, path in (("AMENT_PREFIX_PATH", prefix), ("PYTHONPATH", ROOT)):
            environment[name] = os.pathsep.join(filter(None, [str(path), environment.get(name)]))
        command = ["ros2", "launch", "--noninteractive", *map(str, arguments)]
        with (tmp_path / "log").open("w") as log:
            observer.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    yield start_launch
    if observer.process.poll() is None:  # On SIGTERM, `ros2 launch` leaves its nodes running.
        observer.interrupt_and_wait()


def test_vap_launch_file_publishes_tracks_and_ends_cleanly(observer, ros2_launch):
    start_fake_detector(observer)
    tracks = observer.collect_messages(Detection2DArray, "tracks")
    arguments = [argument for argument in FAKE_DETECTOR_ARGUMENTS if not argument.endswith(":=")]
    (config := observer.directory / "site.yaml").write_text('scene_model: ""\n')
    arguments += [f"config:={config}", f"namespace:={observer.namespace}"]
    ros2_launch("bio_vision", "vap.launch.py", *arguments)
    observer.wait_until(lambda: tracks and tracks[-1].detections)
    assert observer.interrupt_and_wait() == 0
    assert "finished cleanly" in observer.log and "Traceback" not in observer.log


def test_asm3d_launch_file_moves_the_camera(observer, ros2_launch):
    states = observer.collect_messages(JointState, "orbit/joint_states")
    namespace = f"namespace:={observer.namespace}"
    ros2_launch("bio_vision", "asm3d.launch.py", namespace, "dataset:=defects")
    observer.wait_until(lambda: states and states[-1].position != states[0].position)
    assert observer.interrupt_and_wait() == 0
    assert "Traceback" not in observer.log


def test_launch_without_arguments_follows_a_person(observer, ros2_launch):
    states = observer.collect_messages(String, "gaze/state", LATCHED_QOS)
    ros2_launch("bio_vision", "vap.launch.py", f"namespace:={observer.namespace}")
    observer.wait_until(lambda: any(state.data.startswith("following") for state in states))
    observer.wait_until(lambda: "ready: sim, 640x480" in observer.log)


def test_show_args_lists_the_main_settings(observer, ros2_launch):
    ros2_launch("--show-args", "bio_vision", "vap.launch.py")
    assert observer.wait_for_exit() == 0
    for name in ("source", "detector", "gaze", "task", "mount", "memory", "web"):
        assert f"'{name}':" in observer.log


def test_listed_settings_do_not_override_the_config_file(observer, ros2_launch, tmp_path):
    (config := tmp_path / "site.yaml").write_text("source: missing.mp4\n")
    ros2_launch("bio_vision", "vap.launch.py", f"config:={config}")
    observer.wait_for_exit()
    assert "missing.mp4" in observer.log


def test_bad_setting_ends_the_launch_with_its_cause(observer, ros2_launch):
    ros2_launch("bio_vision", "vap.launch.py", "lokstep:=true")
    observer.wait_for_exit()
    assert "the nearest is 'lockstep'" in observer.log


def test_included_launch_restarts_a_killed_node_in_its_namespace(observer, ros2_launch, tmp_path):
    path = str(ROOT / "launch/vap.launch.py")
    including_file = tmp_path / "robot.launch.py"
    including_file.write_text(INCLUDING_FILE.format(path=path, namespace=observer.namespace))
    ros2_launch(including_file)
    observer.wait_for_status("front/depth", lambda status: status.values["restarts"] == "0")
    children = psutil.Process(observer.process.pid).children()
    (depth,) = [child for child in children if "depth_node" in " ".join(child.cmdline())]
    assert observer.change_state("front/depth", "deactivate")
    depth.send_signal(signal.SIGTERM)
    status = observer.wait_for_status(
        "front/depth", lambda status: status.values["restarts"] == "1"
    )
    assert status.message == "inactive"
