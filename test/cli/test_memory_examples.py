"""bio-vision memory list, delete and relabel, on a memory directory."""

import shutil
from pathlib import Path

import pytest

from bio_vision.cli.main import main

FORMAT_1 = Path(__file__).parents[1] / "memory" / "format-1"


@pytest.fixture
def list_examples(tmp_path, monkeypatch, capsys):
    """Copies a memory to `site`. Returns a function that gives each example's row by its id."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copytree(FORMAT_1, "site")

    def run_list():
        capsys.readouterr()
        assert main(["memory", "list", "site"]) == 0
        rows = [line.split(maxsplit=2) for line in capsys.readouterr().out.splitlines()]
        return {example_id: tuple(rest) for example_id, *rest in rows}

    return run_list


def test_deleting_removes_one_example_until_a_rollback(list_examples):
    before = list_examples()
    deleted_id = next(iter(before))
    assert main(["memory", "delete", "site", "--id", deleted_id[:6]]) == 0
    assert list_examples() == {key: row for key, row in before.items() if key != deleted_id}
    assert main(["memory", "rollback", "site"]) == 0
    assert list_examples() == before


def test_relabeling_keeps_the_id_and_the_other_examples(list_examples):
    before = list_examples()
    example_id = next(iter(before))
    assert main(["memory", "relabel", "site", "--id", example_id, "--class", "tea tin"]) == 0
    assert list_examples() == before | {example_id: ("taught", "tea tin")}


@pytest.mark.parametrize(("bad_id", "cause"), [("nothing", "no example has"), ("", "too short")])
def test_one_bad_id_changes_nothing(list_examples, capsys, bad_id, cause):
    before = list_examples()
    assert main(["memory", "delete", "site", "--id", next(iter(before)), bad_id]) == 2
    assert cause in capsys.readouterr().err
    assert list_examples() == before
