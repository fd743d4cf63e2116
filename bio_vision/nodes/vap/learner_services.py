"""The learner node's services, which docs/learning.md documents."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pydantic import BaseModel, ConfigDict
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from bio_vision.core.errors import InputError
from bio_vision.learning.learner import Learner
from bio_vision.learning.teaching import check_last_class, prepare_teaching
from bio_vision.learning.teaching_photos import decode_photo
from bio_vision.memory.examples import parse_label
from bio_vision.memory.report import draw_contact_sheet, format_summary
from bio_vision.nodes.conversions.images import image_to_msg
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.services import (
    serve_arguments,
    serve_set_bool,
    serve_trigger,
    wait_until,
)
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.nodes.vap.example_services import ExampleServices

LABELS_TIMEOUT_S = 10.0


class TeachRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str
    id: int | None = None
    images: list[str] = []
    """The base64 of each image file. A path would let any peer read the robot's files."""
    text: str | None = None
    individual: bool = False


class ForgetRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str | None = None
    everything: bool = False


class LearnerServices:
    def __init__(self, node: GraphNode, learner: Learner) -> None:
        self._learner, self._saved_state = learner, node.saved_state
        self._node, self._executor = node, ThreadPoolExecutor(1)
        self._sheet_publisher = None
        if node.settings.publish_examples:
            self._sheet_publisher = node.advertise(ImageMessage, "~/examples", LATCHED_QOS)
        serve_trigger(node, "~/show", self.on_show)
        serve_trigger(node, "~/rollback", self.on_rollback)
        serve_set_bool(node, "~/pause", self.on_pause)
        serve_arguments(node, "~/teach", TeachRequest, self.on_teach)
        serve_arguments(node, "~/forget", ForgetRequest, self.on_forget)
        ExampleServices(node, learner, self._publish_sheet)

    def on_show(self) -> str:
        self._publish_sheet()
        summary = format_summary(self._learner.contents)
        return f"{summary}\nlearning is paused" if self._learner.is_paused else summary

    def on_rollback(self) -> str:
        generation = self._learner.rollback()
        self._publish_sheet()
        return f"back at generation {generation}"

    def on_pause(self, is_paused: bool) -> str:
        self._learner.set_paused(is_paused)
        self._saved_state.save_values(is_paused=is_paused)
        return "learning is paused" if is_paused else "learning is resumed"

    async def on_teach(self, request: TeachRequest) -> str:
        if (request.id is None) != bool(request.images or request.text is not None):
            raise InputError("give either the id of an object, or images or text")
        if request.individual and request.text is not None:
            raise InputError("an individual is taught by id or images, not by text")
        if request.id is None:
            photos = [decode_photo(image) for image in request.images]
            settings = self._node.settings
            teaching = await self._run_in_background(
                partial(
                    prepare_teaching,
                    request.name,
                    photos,
                    request.text,
                    request.individual,
                    settings,
                )
            )
            message = await self._run_in_background(
                partial(teaching.check, self._learner.contents, settings)
            )
            self._learner.replace_contents(teaching.apply(self._learner.contents), "teach")
        else:
            name_track = self._learner.name_individual if request.individual else self._learner.name
            name_track(request.id, request.name)
            message = f"taught {request.name!r}"
            if not request.individual and parse_label(request.name):
                check = partial(check_last_class, self._learner.contents, self._node.settings)
                message += f". {await self._run_in_background(check)}"
        if not await self._wait_until_applied():
            message += "; it is stored, but takes effect only once attention and the learner run"
        return message

    async def _run_in_background[Result](self, function: Callable[[], Result]) -> Result:
        job = self._executor.submit(function)
        await wait_until(self._node, job.done)
        return job.result()

    async def _wait_until_applied(self) -> bool:
        """Returns whether attention has the models for the last change."""
        node, learner = self._node, self._learner
        if node.settings.lockstep:  # The next frame waits for the fit.
            return True
        await wait_until(node, lambda: not (learner.has_pending_change and node.is_active))
        deadline_s = time.monotonic() + LABELS_TIMEOUT_S
        await wait_until(
            node, lambda: node.labels == learner.labels or time.monotonic() > deadline_s
        )
        return node.labels == learner.labels and not learner.has_pending_change

    def on_forget(self, request: ForgetRequest) -> str:
        if (request.name is None) != request.everything:
            raise InputError("give either the name of a class or everything: true")
        self._learner.forget(request.name)
        self._publish_sheet()  # The latched sheet would still show what was forgotten.
        return "forgot everything" if request.everything else f"forgot {request.name!r}"

    def _publish_sheet(self) -> None:
        if self._sheet_publisher is not None:
            self._sheet_publisher.publish(
                image_to_msg(draw_contact_sheet(self._learner.contents), Header())
            )
