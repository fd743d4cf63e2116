"""The part search through the ROS graph, alone and with the vap graph."""

import json
import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Classification, Detection2DArray

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.parts.evaluation import PartEvaluator
from bio_vision.asm3d.parts.parameters import load_part_parameters
from bio_vision.asm3d.parts.simulation import ViewTable
from bio_vision.asm3d.parts.where import make_learned_policy
from bio_vision.cli.main import main
from bio_vision.core.records import Observations
from bio_vision.nodes.conversions.detections import msg_to_tracks, observations_to_msg
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.sim.recorded_views import load_recorded_objects, make_episode

SEARCH_COUNT = int(os.environ.get("BIO_VISION_SEARCHES", 4))
FAST_ARGUMENTS = ("orbit_speed:=5000", "settle_s:=0.001", "autostart:=false")
TURNTABLE_ARGUMENTS = (
    "min_azimuth:=-170",
    "max_azimuth:=170",
    "min_elevation:=20",
    "max_elevation:=20",
)


@pytest.mark.parametrize(
    ("arguments", "limits"),
    [((), NO_LIMITS), (TURNTABLE_ARGUMENTS, JointLimits((-170, 170), (20, 20)))],
    ids=["arm", "turntable"],
)
def test_graph_repeats_the_offline_searches(observer, recorded_views, arguments, limits):
    views = Path(os.environ.get("BIO_VISION_VIEWS", recorded_views))
    observer.launch_graph(f"views:={views}", *FAST_ARGUMENTS, *arguments, graph="asm3d")
    results = observer.collect_messages(Classification, "search_result", LATCHED_QOS)
    paths = observer.collect_messages(JointTrajectory, "search_path", LATCHED_QOS)
    objects, parameters = load_recorded_objects(views), load_part_parameters()
    episodes = [make_episode(objects, index, seed=0) for index in range(SEARCH_COUNT)]
    evaluator = PartEvaluator(ViewTable.encode_objects(objects), episodes, seed=0)
    trace = evaluator.run_searches(make_learned_policy(parameters.where), limits)[0]
    offline, names = trace.apply_race(parameters.race), [each.name for each in objects]
    assert offline.view_count.max() > 1
    for index, episode in enumerate(episodes):
        if index:
            ground_truth = json.loads(observer.call_service(Trigger, "next_cube").message)
            assert ground_truth["target"] == episode.target.name
        assert observer.call_service(Trigger, "search").success
        observer.wait_until(lambda: results and paths and paths[-1].header == results[0].header)
        assert results.pop().results[0].class_id == [*names, "not found"][offline.answers[index]]
        expected_rad = trace.poses_rad[index, : offline.view_count[index], : 1 if arguments else 2]
        assert np.array([each.positions for each in paths[-1].points]) == pytest.approx(
            expected_rad
        )
    assert observer.interrupt_and_wait() == 0


def test_vap_asks_for_a_search_and_takes_its_answer(observer, recorded_views, tmp_path):
    """The test's detector calls the part a cup, and only the asm3d graph has it taught."""
    target, memory = load_recorded_objects(recorded_views)[2], tmp_path / "memory"
    (tmp_path / "second").mkdir()
    with closing(
        type(observer)(tmp_path / "second", observer.node.context, observer.namespace)
    ) as other:
        other.launch_graph(
            f"views:={recorded_views}",
            "cube:=2",
            f"memory:={memory}",
            *FAST_ARGUMENTS,
            graph="asm3d",
        )
        response = observer.call_service(Trigger, "search")
        assert not response.success
        assert str(memory) in response.message
        assert (
            main(["teach", "vase", *map(str, target.teaching_paths), "--memory", str(memory)]) == 0
        )
        observer.launch_graph(
            *("source:=topic:orbit/image_raw", "detector:=topic:boxes", "orbit_search:=true"),
            *("scene_model:=", "memory:=none", "learn:=false"),
        )
        publisher = observer.node.create_publisher(Detection2DArray, "boxes", 10)
        observer.node.create_subscription(
            Image, "image_salient", lambda image: publisher.publish(detect_cup(image)), 10
        )
        messages, labels = observer.collect_messages(Detection2DArray, "tracks"), []

        def is_relabeled():
            labels[:] = [track.label for message in messages for track in msg_to_tracks(message)]
            return "vase" in labels

        observer.wait_until(is_relabeled, lambda: f"{set(labels)}\n{other.log}")
        assert labels[0] == "cup"
        assert observer.node.count_publishers("labels") == 1


def detect_cup(image):
    scores = np.float32([[0.7]])
    observations = Observations.from_boxes(np.float32([[28, 15, 72, 60]]), scores, (100, 75))
    return observations_to_msg(observations, ("cup",), image.header)
