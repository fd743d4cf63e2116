"""Fake inputs for a graph: an external detector, an image and a user's trajectories."""

import numpy as np
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from bio_vision.nodes.conversions.trajectories import move_to_msg

NOISE_IMAGE = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
CAMERA_ONLY = "only:=camera", "wait_for_tracks:=false"
STAGES_ONLY = "without:=gaze,depth"
FAKE_DETECTOR_ARGUMENTS = (
    "detector:=topic:external_detections",
    "detector_classes:=bolt, nut",
    "scene_model:=",
)


def make_detection_message(header, x=60.0, **scores):
    detection = Detection2D(header=header)
    for name, score in scores.items():
        detection.results.append(ObjectHypothesisWithPose())
        detection.results[-1].hypothesis.class_id = name
        detection.results[-1].hypothesis.score = score
    detection.bbox.center.position.x, detection.bbox.center.position.y = x, 60.0
    detection.bbox.size_x, detection.bbox.size_y = 80.0, 80.0
    return Detection2DArray(header=header, detections=[detection])


def start_fake_detector(observer, namespace=""):
    """Publishes a nut detection per box center. Returns the mutable list of the centers' x."""
    centers_x = [60.0]
    publisher = observer.node.create_publisher(
        Detection2DArray, f"{namespace}external_detections", 10
    )

    def on_frame(frame):
        detections = [
            make_detection_message(frame.header, x, nut=0.99).detections[0] for x in centers_x
        ]
        publisher.publish(Detection2DArray(header=frame.header, detections=detections))

    observer.node.create_subscription(Image, f"{namespace}_internal/crops", on_frame, 1)
    return centers_x


def make_trajectory(observer, duration_s=0.5, **positions):
    names = [f"{observer.namespace}_{joint}" for joint in positions]
    return move_to_msg(names, list(positions.values()), duration_s)
