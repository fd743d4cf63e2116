"""Records pass by reference within a process, and by DDS to subscribers outside it."""

import numpy as np
import pytest
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from bio_vision.nodes.conversions.images import image_to_msg, msg_to_image
from bio_vision.nodes.runtime.intra_process import IntraProcessBus, IntraProcessPublisher
from bio_vision.nodes.runtime.topics import DEFAULT_QOS, INTERNAL_QOS

TOPIC = "_internal/frames"
IMAGES = [np.full((2, 2, 3), index, np.uint8) for index in range(8)]


class Channel:
    def __init__(self, observer, latches_first=False):
        self.node, self.bus = observer.node, IntraProcessBus()
        self.encoded_count, self.is_paused = 0, False
        self.dds_publisher = self.node.create_publisher(Image, TOPIC, INTERNAL_QOS)
        self.publisher = IntraProcessPublisher(
            self.bus, self.dds_publisher, self._encode_image, latches_first
        )

    def subscribe_locally(self, qos=INTERNAL_QOS):
        messages = []
        subscription = self.node.create_subscription(Image, TOPIC, lambda _: None, qos)
        self.bus.add_subscription(subscription, messages.append, lambda: self.is_paused)
        return messages

    def publish_images(self, images):
        for image in images:
            self.publisher.publish(image, Header())
            self.bus.deliver_messages()

    def _encode_image(self, image, header):
        self.encoded_count += 1
        return image_to_msg(image, header)


def list_indices(messages):
    return [int(message.value.max()) for message in messages]


def test_a_record_is_serialized_only_for_an_external_subscriber(observer):
    channel = Channel(observer)
    local_messages = channel.subscribe_locally()
    channel.publish_images(IMAGES[:2])
    assert local_messages[0].value is IMAGES[0] and channel.encoded_count == 0

    external_messages = observer.collect_messages(Image, TOPIC)
    observer.wait_until(lambda: channel.dds_publisher.get_subscription_count() == 2)
    channel.publish_images(IMAGES[2:4])
    observer.wait_for_messages(external_messages, 2)
    assert [msg_to_image(message).max() for message in external_messages] == [2, 3]
    assert list_indices(local_messages) == [0, 1, 2, 3]


@pytest.mark.parametrize(("qos", "expected"), [(INTERNAL_QOS, [3, 4, 5, 6, 7]), (DEFAULT_QOS, [])])
def test_a_late_local_subscriber_gets_the_history_if_it_is_latched(observer, qos, expected):
    channel = Channel(observer)
    channel.publish_images(IMAGES)
    messages = channel.subscribe_locally(qos)
    channel.bus.deliver_messages()
    assert list_indices(messages) == expected


def test_a_paused_subscriber_keeps_the_newest_messages(observer):
    channel = Channel(observer)
    messages, channel.is_paused = channel.subscribe_locally(), True
    channel.publish_images(IMAGES)
    assert not messages
    channel.is_paused = False
    channel.bus.deliver_messages()
    assert list_indices(messages) == [3, 4, 5, 6, 7]


def test_a_late_external_subscriber_gets_the_latched_first_record(observer):
    channel = Channel(observer, latches_first=True)
    channel.subscribe_locally()
    channel.publish_images(IMAGES[1:3])
    messages = observer.collect_messages(Image, TOPIC, INTERNAL_QOS)
    observer.wait_for_messages(messages, 1)
    assert msg_to_image(messages[0]).max() == 1 and channel.encoded_count == 1
