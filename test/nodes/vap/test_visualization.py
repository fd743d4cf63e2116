import cv2
import numpy as np
from sensor_msgs.msg import CompressedImage, Image

from bio_vision.nodes.conversions.images import msg_to_image
from test.nodes.fakes import FAKE_DETECTOR_ARGUMENTS, STAGES_ONLY


def test_annotated_image_masks_the_regions_that_attention_ignores(observer):
    def is_masked(columns):
        return (msg_to_image(images[-1])[:, columns] == 128).all()

    left, right = slice(0, 320), slice(320, 640)
    images = observer.collect_messages(Image, "image_annotated", 1)
    observer.launch_graph(
        "ignore:=0,0,0.5,1", "memory:=none", STAGES_ONLY, *FAKE_DETECTOR_ARGUMENTS
    )
    observer.wait_until(lambda: images)
    assert is_masked(left) and not is_masked(right)
    assert observer.set_parameters("attention", ignore="0.5,0,1,1").successful
    observer.wait_until(lambda: is_masked(right) and not is_masked(left))

    jpegs = observer.collect_messages(CompressedImage, "image_annotated/compressed", 1)
    observer.wait_until(lambda: jpegs)
    decoded = cv2.imdecode(np.frombuffer(jpegs[0].data, np.uint8), cv2.IMREAD_COLOR)
    assert decoded.shape == (480, 640, 3) and (decoded[:, 340:] == 128).all()
