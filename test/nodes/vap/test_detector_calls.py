from types import SimpleNamespace

import numpy as np
from std_msgs.msg import Header

from bio_vision.nodes.vap.detector_calls import SHARE_WINDOW_FRAMES, DetectorCallPublisher
from bio_vision.vap.attention.detector_call import DetectorCall


def test_detector_share_is_the_mean_input_area_of_recent_frames(observer):
    providers = []
    publisher = DetectorCallPublisher(
        SimpleNamespace(
            advertise=lambda kind, topic: observer.node.create_publisher(kind, topic, 1),
            diagnostics=SimpleNamespace(value_providers=providers),
        )
    )
    (get_values,) = providers
    for call in (DetectorCall(regions=np.zeros((1, 4)), area_ratio=0.5), None):
        publisher.record_frame(call, Header())
    assert get_values() == {"detector_share": "0.250"}
    for _ in range(SHARE_WINDOW_FRAMES):
        publisher.record_frame(None, Header())
    assert get_values() == {"detector_share": "0.000"}
