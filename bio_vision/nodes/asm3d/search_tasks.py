"""What the active_camera node searches for: a target on a face, or a taught part."""

from contextlib import suppress
from pathlib import Path

from bio_vision.asm3d.model.glimpse import extract_glimpses, image_to_view, tile_glimpse
from bio_vision.asm3d.parts.searcher import PartSearcher, PartSet
from bio_vision.asm3d.parts.simulation import read_teaching_examples
from bio_vision.asm3d.searcher import Searcher
from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.learning.teaching_photos import make_photo_example
from bio_vision.memory.report import read_current_contents
from bio_vision.nodes.asm3d.settings import SearchSettings
from bio_vision.sim.recorded_views import load_recorded_objects


class FaceTask:
    def __init__(self, settings: SearchSettings) -> None:
        import torch  # Deferred, since the part search does without it.

        from bio_vision.asm3d.model.weights import load_weights

        torch.set_num_threads(1)  # One glimpse is too small to parallelize.
        weights = Path(settings.weights).expanduser() if settings.weights else None
        self._network, self._race = load_weights(settings.task, weights)
        self._limits, self.classes = settings.joint_limits, self._network.classes

    def start_search(self) -> Searcher:
        from bio_vision.asm3d.model.face_searcher import FaceSearcher

        return FaceSearcher(self._network, self._race, self._limits)

    def draw_glimpse(self, image: Image) -> Image:
        view = image_to_view(image, self._network.channels)
        return tile_glimpse(extract_glimpses(view[None])[0])


class PartTask:
    """Reads the memory before each search, so that a part can be taught at any time."""

    def __init__(self, settings: SearchSettings) -> None:
        self._settings = settings
        self._parts: PartSet | None = None
        if not settings.memory:
            objects = load_recorded_objects(Path(settings.views).expanduser())
            self._parts = PartSet(read_teaching_examples(objects))
        elif not settings.autostart:
            with suppress(InputError):  # A learner may yet fill it. `search` reports the cause.
                self._load_parts()

    @property
    def classes(self) -> tuple[str, ...]:
        return self._parts.classes if self._parts else ()

    def start_search(self) -> Searcher:
        return PartSearcher(self._load_parts(), self._settings.joint_limits)

    def draw_glimpse(self, image: Image) -> Image:
        return make_photo_example(image, "").crop

    def _load_parts(self) -> PartSet:
        if self._parts is None or self._settings.memory:
            examples = read_current_contents(Path(self._settings.memory).expanduser()).examples
            self._parts = self._parts or PartSet(examples)
            self._parts.set_examples(examples)
        return self._parts
