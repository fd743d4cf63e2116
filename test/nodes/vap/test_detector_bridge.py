"""An external detector on a topic, and a task that is set at run time."""

from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from bio_vision.nodes.conversions.detections import msg_to_tracks
from test.nodes.fakes import FAKE_DETECTOR_ARGUMENTS, make_detection_message


def test_external_detections_become_tracks_and_task_biases_their_label(observer):
    publisher = observer.node.create_publisher(Detection2DArray, "external_detections", 10)
    observer.node.create_subscription(
        Image,
        "image_salient",
        lambda m: publisher.publish(make_detection_message(m.header, nut=0.6, bolt=0.39)),
        1,
    )
    messages = observer.collect_messages(Detection2DArray, "tracks")
    observer.launch_graph(*FAKE_DETECTOR_ARGUMENTS)

    def get_labels():
        return [track.label for message in messages[-1:] for track in msg_to_tracks(message)]

    observer.wait_until(lambda: get_labels() == ["nut"])
    assert "the nearest is 'bolt'" in observer.set_parameters("tracker", task="boltt").reason
    assert observer.set_parameters("tracker", task="Bolt").successful
    observer.wait_until(lambda: get_labels() == ["bolt"])
