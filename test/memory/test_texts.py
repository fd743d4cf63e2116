"""Storage of the classes that are taught by text, which format 2 introduced."""

import json
import shutil
from pathlib import Path

import pytest

from bio_vision.core.errors import InputError
from bio_vision.memory.contents import Contents
from bio_vision.memory.erase import erase_memory
from bio_vision.memory.report import format_summary, read_current_contents
from bio_vision.memory.store import Memory
from bio_vision.vap.few_shot.model import MAX_USER_CLASS_COUNT

FORMAT_1 = Path(__file__).parent / "format-1"


def read_format(directory):
    return json.loads((directory / "memory.json").read_text())["format"]


def test_format_1_is_upgraded_by_the_first_save_and_loses_nothing(tmp_path):
    directory = shutil.copytree(FORMAT_1, tmp_path / "site")
    with Memory(directory) as memory:
        before = memory.read()
        assert read_format(directory) == 1
        memory.save(before.add_text("pear", "a pear"), "teach")
        after = memory.read()
        assert read_format(directory) == 2 and after.texts == {"pear": "a pear"}
        assert [(each.label, each.crop.tobytes()) for each in after.examples] == [
            (each.label, each.crop.tobytes()) for each in before.examples
        ]
        assert (after.counts.scenes == before.counts.scenes).all()
        assert memory.rollback()[1].texts == {}


def test_text_is_replaced_listed_and_forgotten_under_any_spelling():
    contents = Contents().add_text("Sofa", "a sofa").add_text("couch", "a red sofa")
    assert contents.select_feature_network("other").texts == {"Sofa": "a red sofa"}
    assert "Sofa is taught by the text 'a red sofa'" in format_summary(contents)
    assert contents.remove_class("couch").user_labels == ()


def test_text_classes_count_toward_the_class_limit():
    contents = Contents(texts={f"part {index}": "a part" for index in range(MAX_USER_CLASS_COUNT)})
    with pytest.raises(InputError, match="at most"):
        contents.add_text("pear", "a pear")


def test_erase_removes_a_forgotten_text_from_earlier_generations(tmp_path):
    with Memory(tmp_path) as memory:
        memory.save(Contents().add_text("pear", "a pear").add_text("nut", "a nut"), "teach")
        memory.save(memory.read().remove_class("pear"), "forget")
    erase_memory(tmp_path, "pear")
    assert read_current_contents(tmp_path).texts == {"nut": "a nut"}
    assert not any(b"pear" in path.read_bytes() for path in tmp_path.rglob("*.json"))
