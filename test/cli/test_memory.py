"""bio-vision memory and teach, on a memory directory."""

import errno
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from bio_vision.cli.main import main
from bio_vision.memory import storage
from bio_vision.memory.report import read_current_contents
from bio_vision.memory.store import Memory
from bio_vision.models.model_cache import get_cache_directory

FORMAT_1 = Path(__file__).parents[1] / "memory" / "format-1"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = get_cache_directory()  # `teach` would otherwise convert a network in every test.
    models.mkdir(parents=True, exist_ok=True)
    Path("cache/bio_vision").mkdir(parents=True)
    Path("cache/bio_vision/models").symlink_to(models)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copytree(FORMAT_1, "site")
    Path("photos").mkdir()
    for index in range(5):
        photo = np.full((300, 400, 3), 230, np.uint8)
        photo[100:200, 150:200] = 40 * index
        cv2.imwrite(f"photos/{index}.JPG", photo)
    Path("photos/Thumbs.db").write_text("x")
    Path("broken.jpg").write_text("x")


def run_command(command_line):
    return main(command_line.split())


def get_labels(directory="site"):
    return [example.label for example in read_current_contents(Path(directory)).examples]


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_show_lists_and_draws_the_examples_beside_a_running_learner(capsys):
    with Memory(Path("site")):
        assert (
            run_command("memory show site")
            == run_command("memory show site --sheet out/sheet.png")
            == 0
        )
    output = capsys.readouterr().out
    assert "6  motorcycle" in output and "1  espresso (taught)" in output and "(current)" in output
    sheet = cv2.imread("out/sheet.png")
    assert (sheet == cv2.imread("cache/bio_vision/examples.png")).all()
    (user_crop,) = (
        example.crop
        for example in read_current_contents(Path("site")).examples
        if example.is_user_labeled
    )
    tile = cv2.resize(user_crop, (62, 62), interpolation=cv2.INTER_AREA)
    assert cv2.matchTemplate(sheet, tile, cv2.TM_SQDIFF_NORMED).min() < 0.001


def test_forget_can_be_rolled_back_unless_it_erases():
    before = get_labels()
    assert run_command("memory forget site --class Motorcycle") == 0
    assert get_labels() == [label for label in before if label != "motorcycle"]
    assert run_command("memory forget site") == 0 and not get_labels()
    assert run_command("memory rollback site") == run_command("memory rollback site") == 0
    assert get_labels() == before
    assert run_command("memory forget site --erase") == 0
    assert not any(np.load(path).any() for path in Path("site/arrays").iterdir())
    assert run_command("memory rollback site") == 2


def test_teach_crops_the_object_and_ignores_duplicate_photos():
    assert main(["teach", "Zoë's box", "photos", "--memory", "new"]) == 0
    assert main(["teach", "ZOË'S_BOX", "photos/0.JPG", "--memory", "new"]) == 0
    assert get_labels("new") == ["Zoë's box"] * 5
    for example in read_current_contents(Path("new")).examples:
        assert example.is_user_labeled and example.aspect == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("name", ["../../out", "/tmp/x", "007", "1e3", "$(id) %s {0}", 'Zoë "杯"'])
def test_a_class_name_stays_text_and_never_becomes_a_path(name, capsys):
    before = set(read_all_files())
    assert main(["teach", name, "photos", "--memory", "site"]) == 0
    assert get_labels().count(name) == 5
    assert all(
        re.fullmatch(r"site/\w+/[0-9a-f]+\.\w+", str(p)) for p in set(read_all_files()) - before
    )
    assert run_command("memory show site") == 0 and f"{name} (taught)" in capsys.readouterr().out
    assert main(["memory", "forget", "site", "--class", name]) == 0 and name not in get_labels()


def test_teaching_a_photo_again_corrects_its_name():
    assert (
        run_command("teach tin photos --memory new")
        == run_command("teach box photos --memory new")
        == 0
    )
    assert get_labels("new") == ["box"] * 5


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (3000, 2), (50, 50)])
def test_a_photo_of_any_shape_can_be_taught(shape):
    cv2.imwrite("odd.png", np.full(shape, 9, np.uint8))
    assert run_command("teach odd odd.png --memory new") == 0 and get_labels("new") == ["odd"]


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("teach box photos broken.jpg --memory site", "broken.jpg"),
        ("teach box missing.jpg --memory new", "missing.jpg"),
        ("teach box photos --memory photos", "not a memory"),
        ("teach _ photos --memory site", "cannot be the name"),
        ("teach nuts,bolts photos --memory site", "comma"),
        (f"teach {'x' * 65} photos --memory site", "at most 64 characters"),
        ("teach box --memory site", "photos, or else --id"),
        ("teach box --id 3 --memory site", "running graph"),
        ("teach box photos", "--memory DIR"),
        ("memory show missing", "no such directory"),
        ("memory show site --sheet site/memory.json", "PNG"),
        ("memory forget photos", "not a memory"),
        ("memory forget site --class unicorn", "espresso, motorcycle"),
        ("memory forget --namespace robot --erase", "--erase"),
        ("memory rollback site --to 9", "available: 1, 2"),
        ("memory rollback site --to soon", "30m"),
        ("memory rollback", "DIR"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(command_line, cause, capsys):
    before = read_all_files()
    assert run_command(command_line) == 2
    (output,) = capsys.readouterr().err.splitlines()
    assert cause in output and read_all_files() == before and not Path("new").exists()


def list_stored_crops():
    arrays = (np.load(path) for path in Path("site/arrays").iterdir() if path.stat().st_size > 99)
    return sorted(array.tobytes() for array in arrays if array.dtype == np.uint8)


def list_crops_except(label):
    examples = read_current_contents(Path("site")).examples
    return sorted(example.crop.tobytes() for example in examples if example.label != label)


@pytest.mark.parametrize("options", ["", "--erase", "--class person", "--class person --erase"])
def test_forgetting_deletes_the_cached_sheet(options):
    assert run_command("memory show site") == 0
    Path("cache/bio_vision/examples.png.7.part").write_text("from a killed run")
    assert run_command(f"memory forget site {options}") == 0
    assert [path.name for path in Path("cache/bio_vision").iterdir()] == ["models"]


def test_class_that_was_forgotten_can_still_be_erased():
    expected = list_crops_except("motorcycle")
    assert run_command("memory forget site --class motorcycle") == 0
    assert run_command("memory forget site --class motorcycle --erase") == 0
    assert list_stored_crops() == expected
    assert run_command("memory forget site --class motorcycle --erase") == 2


PERSON_FEATURES = "arrays/5627403482ee74ea5c95c703e02e2fc0.npy"


@pytest.mark.parametrize(
    "name",
    ["memory.json", "generations/00000001.json", "generations/00000002.json", PERSON_FEATURES],
)
@pytest.mark.parametrize("options", ["", "--class motorcycle"])
def test_damaged_memory_is_erased_and_opens_again(name, options):
    Path("site", name).write_text("{")
    Path("site/arrays/.bio_vision.draft3").write_text("from a killed save")
    assert run_command(f"memory forget site --erase {options}") == 0
    assert "motorcycle" not in get_labels() and ("person" in get_labels()) == bool(options)
    assert list_stored_crops() == list_crops_except(None)
    assert not list(Path("site/arrays").glob(".*"))


def test_damaged_memory_is_forgotten():
    Path("site/generations/00000002.json").write_text("{")
    assert run_command("memory forget site") == 0 and not get_labels()


@pytest.mark.parametrize("options", ["", "--class motorcycle"])
def test_erasing_needs_no_free_space(monkeypatch, capsys, options):
    def get_used_bytes():
        return sum(path.stat().st_size for path in Path("site").rglob("*") if path.is_file())

    def write_within_capacity(directory, contents):
        if get_used_bytes() + sum(map(len, contents.values())) > capacity_bytes:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(directory, contents)

    expected = list_crops_except("motorcycle") if options else []
    capacity_bytes, write = get_used_bytes(), storage._write
    monkeypatch.setattr(storage, "_write", write_within_capacity)
    assert (
        run_command(f"memory forget site {options}") == 2 and "--erase" in capsys.readouterr().err
    )
    assert run_command(f"memory forget site --erase {options}") == 0
    assert list_stored_crops() == list_crops_except(None) == expected


def test_erasing_refuses_a_directory_that_is_no_memory_or_is_in_use():
    before = read_all_files()
    with Memory(Path("site")):
        assert (
            run_command("memory forget site --erase")
            == run_command("memory forget photos --erase")
            == 2
        )
    assert read_all_files() == before


def test_teaching_names_each_skipped_file(caplog):
    Path("photos/more").mkdir()
    Path("photos/6.dng").write_text("x")
    shutil.copy("photos/0.JPG", "photos/.7.jpg")
    assert run_command("teach tin photos --memory new") == 0
    skipped = re.findall(r"skipped photos/(\S+):", caplog.text)
    assert skipped == [".7.jpg", "6.dng", "Thumbs.db", "more"]
