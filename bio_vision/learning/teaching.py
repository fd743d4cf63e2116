"""What a user teaches in one command, for the command line and the learner node alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from bio_vision.core.arrays import Image
from bio_vision.learning.few_shot_fit import FewShotFitter
from bio_vision.learning.individual_photos import make_photo_views
from bio_vision.learning.self_check import check_examples
from bio_vision.learning.teaching_photos import make_photo_example
from bio_vision.learning.text_fit import parse_text, prepare_text_model
from bio_vision.memory.contents import Contents
from bio_vision.memory.examples import Example, get_display_name, parse_label
from bio_vision.models.detector import DetectorSettings
from bio_vision.vap.few_shot.config import FewShotSettings


@dataclass(frozen=True)
class Teaching:
    label: str
    examples: Sequence[Example]
    text: str | None = None
    is_individual: bool = False

    def apply(self, contents: Contents) -> Contents:
        """Return a copy with the class added. Raises InputError if a limit is exceeded."""
        if self.is_individual:
            return contents.add_individual_views(self.examples)
        if self.examples:
            contents = contents.add_user_examples(self.examples)
        return contents if self.text is None else contents.add_text(self.label, self.text)

    def check(self, contents: Contents, settings: FewShotSettings) -> str:
        """Prepare the models that the class needs, test its photos, and return a report.

        Args:
            contents: The memory's contents before `apply`.

        Raises:
            InputError: A limit is exceeded, or a model cannot be loaded.
        """
        contents, sources = self.apply(contents), []
        if self.examples:
            sources.append(f"{len(self.examples)} photo{'s' * (len(self.examples) > 1)}")
        if self.text is not None:
            prepare_text_model(contents.texts, settings)
            sources.append(f"the text {self.text!r}")
        message = f"taught {get_display_name(self.label)!r} from {' and '.join(sources)}"
        # Examples of background need not be alike, and an individual is not a class.
        if self.is_individual or not (self.examples and self.label):
            return message
        return f"{message}. {check_last_class(contents, settings)}"


def check_last_class(contents: Contents, settings: FewShotSettings) -> str:
    """Test the examples of the class that was taught last, and return a report."""
    user_examples = [each for each in contents.examples if each.is_user_labeled]
    return check_examples(user_examples[-1].label, user_examples, FewShotFitter(settings))


def prepare_teaching(
    name: str,
    photos: Sequence[Image],
    text: str | None,
    is_individual: bool,
    settings: DetectorSettings,
) -> Teaching:
    """Raises InputError if `name` or `text` is invalid, or the detector cannot be loaded."""
    if is_individual:
        views = make_photo_views(photos, name, settings)
        return Teaching(views[0].label, views, is_individual=True)
    label = parse_label(name)
    examples = [make_photo_example(photo, label) for photo in photos]
    return Teaching(label, examples, None if text is None else parse_text(text))
