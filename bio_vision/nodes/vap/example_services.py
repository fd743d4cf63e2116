"""The learner node's services for single examples, which docs/learning.md documents."""

import base64
import json
import secrets
from collections.abc import Callable

import cv2
from pydantic import BaseModel, Field

from bio_vision.core.errors import InputError
from bio_vision.learning.learner import Learner
from bio_vision.memory import example_ids
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.services import serve_arguments, serve_trigger

MAX_CROP_COUNT = 100


class DeleteRequest(BaseModel, extra="forbid"):
    ids: list[str]


class RelabelRequest(DeleteRequest):
    name: str


class CropsRequest(BaseModel, extra="forbid"):
    ids: list[str] = Field(max_length=MAX_CROP_COUNT)
    key: str = ""


class ExampleServices:
    def __init__(self, node: GraphNode, learner: Learner, on_change: Callable[[], None]) -> None:
        self._node, self._learner, self._on_change = node, learner, on_change
        serve_trigger(node, "~/list", self.on_list)
        serve_arguments(node, "~/crops", CropsRequest, self.on_crops)
        serve_arguments(node, "~/delete", DeleteRequest, self.on_delete)
        serve_arguments(node, "~/relabel", RelabelRequest, self.on_relabel)

    def on_list(self) -> str:
        return json.dumps(example_ids.describe_contents(self._learner.contents))

    def on_crops(self, request: CropsRequest) -> str:
        """Omits unknown ids, since mining may have dropped an example since it was listed."""
        key = self._node.launch_key
        has_key = key and secrets.compare_digest(request.key.encode(), key.encode())
        if not (has_key or self._node.settings.publish_examples):
            raise InputError("the stored crops are private; launch with publish_examples:=true")
        ids, contents = set(request.ids), self._learner.contents
        return json.dumps(
            {
                example_id: base64.b64encode(cv2.imencode(".jpg", example.crop)[1].data).decode()
                for example in (*contents.examples, *contents.individual_views)
                if (example_id := example_ids.get_example_id(example)) in ids
            }
        )

    def on_delete(self, request: DeleteRequest) -> str:
        contents = example_ids.delete_examples(self._learner.contents, request.ids)
        self._learner.replace_contents(contents, "forget")
        self._on_change()
        return f"deleted {example_ids.format_count(request.ids)}"

    def on_relabel(self, request: RelabelRequest) -> str:
        contents = example_ids.relabel_examples(self._learner.contents, request.ids, request.name)
        self._learner.replace_contents(contents, "teach")
        self._on_change()
        return f"relabeled {example_ids.format_count(request.ids)} as {request.name!r}"
