import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bio_vision.core.errors import InputError
from bio_vision.memory.auto_save import AutoSaver
from bio_vision.memory.contents import Contents, NamedSiteCounts
from bio_vision.memory.examples import Example
from bio_vision.memory.history import find_rollback_candidates, select_retained_generations
from bio_vision.memory.report import read_current_contents
from bio_vision.memory.storage import TEMP_PREFIX, _compute_checksum
from bio_vision.memory.store import Memory

# For each n: saves in a forked process, which is killed before its n-th file system call.
KILLED_SAVES_PROGRAM = """
import os, shutil, signal, sys
from dataclasses import replace
from pathlib import Path
from bio_vision.memory.store import Memory
from bio_vision.memory.report import read_current_contents

sys.modules[Memory.__module__].select_retained_generations = lambda history: {max(history)}
source, new = Path(sys.argv[1]), read_current_contents(Path(sys.argv[2]))

def save(directory, calls_remaining):
    def count_call(frame, event, function):
        nonlocal calls_remaining
        owner = getattr(function, "__self__", None)
        if event == "c_call" and (owner is sys.modules["posix"] or hasattr(owner, "fileno")):
            if function.__name__ not in ("fspath", "stat"):
                calls_remaining -= 1
            if calls_remaining < 0:
                os.kill(os.getpid(), signal.SIGKILL)
    sys.setprofile(count_call)
    with Memory(directory) as memory:
        memory.save(new, "run")
    os._exit(0)

for step in range(1000):
    directory =  source.with_name(f"killed-{step}")
    if source.exists():
        shutil.copytree(source, directory)
    if not (child := os.fork()):
        save(directory, step)
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        sys.exit(status > 0)
"""


def make_contents(*gray_levels, label="person"):
    crops = [np.full((96, 96, 3), gray_level, np.uint8) for gray_level in gray_levels]
    counts = NamedSiteCounts().reindex(("person", "car"))
    counts.scenes[3, 0] = len(gray_levels)
    return Contents(tuple(Example(crop, label) for crop in crops), counts)


def get_gray_levels(contents):
    return [int(example.crop[0, 0, 0]) for example in contents.examples]


def save_generations(directory, *generations):
    for contents in generations:
        with Memory(directory) as memory:
            memory.save(contents, "run")
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_saved_contents_round_trip_with_private_permissions(tmp_path):
    features = np.arange(5, dtype=np.float32)
    example = Example(
        make_contents(7).examples[0].crop, 'Zoë\'s "mug"', True, True, 0.5, 3, features
    )
    directory = save_generations(
        tmp_path / "new" / "site", Contents((example,), make_contents(1).counts, "net")
    )
    loaded = read_current_contents(directory)
    (loaded_example,) = loaded.examples
    assert (loaded_example.label, loaded_example.is_held_out, loaded_example.is_user_labeled) == (
        example.label,
        True,
        True,
    )
    assert (loaded_example.aspect, loaded_example.track_id, loaded.feature_network) == (
        0.5,
        0,
        "net",
    )
    assert (loaded_example.crop == 7).all() and (loaded_example.features == features).all()
    assert loaded.counts.names == ("person", "car") and loaded.counts.scenes[3, 0] == 1
    assert not any(path.stat().st_mode & 0o077 for path in [directory, *directory.rglob("*")])


@pytest.mark.parametrize("before", [[], [1, 2]])
def test_a_kill_at_any_point_of_a_save_leaves_the_old_memory_or_the_new(tmp_path, before):
    source = save_generations(tmp_path / "old", *([make_contents(*before)] if before else []))
    new = save_generations(tmp_path / "new", make_contents(2, 3))
    subprocess.run([sys.executable, "-c", KILLED_SAVES_PROGRAM, source, new], check=True)
    outcomes = []
    for directory in tmp_path.glob("killed-*"):
        with Memory(directory) as memory:
            outcomes.append(get_gray_levels(memory.read()))
            memory.save(make_contents(4), "run")
        assert get_gray_levels(read_current_contents(directory)) == [4] and not list(
            directory.glob(f"arrays/{TEMP_PREFIX}*")
        )
    assert outcomes.count(before) > 20 and outcomes.count([2, 3]) > 2
    assert all(outcome in (before, [2, 3]) for outcome in outcomes)


@pytest.mark.parametrize("successful_fsync_count", range(6))
def test_full_disk_during_a_save_preserves_the_previous_generation(
    tmp_path, monkeypatch, successful_fsync_count
):
    flushes = iter(range(successful_fsync_count))

    def fsync_until_full(_):
        if next(flushes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with Memory(save_generations(tmp_path, make_contents(1))) as memory:
        with (
            monkeypatch.context() as patch,
            pytest.raises(InputError, match="No space left"),
        ):
            patch.setattr(os, "fsync", fsync_until_full)
            memory.save(make_contents(2), "run")
        assert get_gray_levels(read_current_contents(tmp_path)) == [1] and not list(
            tmp_path.rglob(f"{TEMP_PREFIX}*")
        )
        memory.save(make_contents(2), "run")
    assert get_gray_levels(read_current_contents(tmp_path)) == [2]


def test_pickled_array_is_rejected_despite_valid_checksums(tmp_path, monkeypatch):
    class PicklePayload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    with monkeypatch.context() as patch:
        patch.setattr(np, "save", lambda file, array, save=np.save, **_: save(file, array))
        save_generations(
            tmp_path / "site", Contents((Example(np.array([PicklePayload()]), "person"),))
        )
    with pytest.raises(InputError, match=r"damaged: arrays/\w+\.npy"):
        AutoSaver(tmp_path / "site")
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("pattern", ["generations/*", "arrays/*"])
def test_oversized_file_is_rejected_by_name_without_being_read(tmp_path, pattern):
    path = next(save_generations(tmp_path, make_contents(1)).glob(pattern))
    os.truncate(path, 2**33)
    with pytest.raises(InputError, match=f"too large: .*{path.name} is over"):
        read_current_contents(tmp_path)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(b"[1]"),
        lambda path: path.write_bytes(path.read_bytes().replace(b"o", b"0").replace(b"\0", b"\1")),
    ],
)
def test_corrupt_file_is_rejected_by_name_and_nothing_is_modified(tmp_path, corrupt):
    for path, intact_bytes in read_files(save_generations(tmp_path, make_contents(0))).items():
        corrupt(path)
        damaged = read_files(tmp_path)
        with pytest.raises(InputError, match=path.name) as error_info:
            AutoSaver(tmp_path)
        assert str(tmp_path) in str(error_info.value) and read_files(tmp_path) == damaged
        path.write_bytes(intact_bytes)


@pytest.mark.parametrize(
    "change",
    [{"crop": "../memory"}, {"crop": "0" * 32 + "\n"}, {"aspect": np.nan}, {"aspect": np.inf}],
)
def test_invalid_example_is_rejected_despite_a_valid_checksum(tmp_path, change):
    path = next(save_generations(tmp_path, make_contents(1)).glob("generations/*"))
    body = json.loads(path.read_bytes())["generation"]
    body["examples"][0] |= change
    path.write_text(json.dumps({"checksum": _compute_checksum(body), "generation": body}))
    with pytest.raises(InputError, match=f"damaged: generations/{path.name}"):
        read_current_contents(tmp_path)


def test_rollback_skips_a_damaged_generation(tmp_path):
    save_generations(tmp_path, make_contents(1), make_contents(1, 2))
    (tmp_path / "generations" / "00000002.json").write_text("{")
    with Memory(tmp_path) as memory:
        assert memory.rollback()[0] == 1
    assert get_gray_levels(read_current_contents(tmp_path)) == [1]


def test_newer_format_and_unrelated_directory_are_rejected_unmodified(tmp_path):
    newer, other = save_generations(tmp_path / "newer", make_contents(1)), tmp_path / "photos"
    (newer / "memory.json").write_text(json.dumps({"kind": "bio_vision memory", "format": 3}))
    other.mkdir()
    (other / "holiday.jpg").write_text("dear")
    before = read_files(tmp_path)
    for directory, cause in ((newer, "format 3"), (other, "not a memory")):
        with pytest.raises(InputError, match=cause):
            Memory(directory)
    assert read_files(tmp_path) == before


def test_second_writer_is_rejected_until_the_first_exits_or_is_killed(tmp_path):
    program = "import sys, pathlib, bio_vision.memory.store as f; "
    program += "m = f.Memory(pathlib.Path(sys.argv[1])); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(InputError, match="in use by another learner"):
            Memory(tmp_path)
        assert read_current_contents(tmp_path).examples == ()
        first.send_signal(signal.SIGKILL)
    Memory(tmp_path).close()


def test_each_rollback_undoes_one_whole_run_and_can_itself_be_undone(tmp_path):
    with Memory(save_generations(tmp_path, make_contents(1))) as memory:
        for gray_level in range(2, 30):
            memory.save(make_contents(1, gray_level), "run")
        assert get_gray_levels(memory.rollback()[1]) == [1]
        assert get_gray_levels(memory.rollback()[1]) == []
        with pytest.raises(InputError, match="nothing to roll back"):
            memory.rollback()
        assert get_gray_levels(memory.rollback("29")[1]) == [1, 29]


def test_a_month_of_saves_keeps_few_generations_and_some_of_every_age():
    now, history = datetime.now(UTC), {}
    count = 30 * 24 * 6
    for number in range(1, count + 1):
        save_time = now - timedelta(minutes=10 * (count - number))
        history[number] = SimpleNamespace(time=save_time, parent_generation=0)
        history = {
            retained: history[retained] for retained in sorted(select_retained_generations(history))
        }
    assert len(history) < 60
    for age, max_age_hours in (("30m", 1), ("5h", 6.1), ("3d", 97), ("20d", 28 * 24)):
        entry = history[find_rollback_candidates(history, count, age)[0]]
        assert now - entry.time < timedelta(hours=max_age_hours)


def test_queued_contents_are_saved_periodically_without_frames(tmp_path, monkeypatch):
    saver, done = AutoSaver(tmp_path, interval_s=0.01), threading.Event()
    save = saver.memory.save
    monkeypatch.setattr(saver.memory, "save", lambda *arguments: (save(*arguments), done.set()))
    saver.queue_save(make_contents(5))
    assert done.wait(60) and get_gray_levels(read_current_contents(tmp_path)) == [5]
    saver.close()
    assert len(list(Path(tmp_path, "generations").iterdir())) == 1


def test_periodic_save_error_is_reported_until_a_save_succeeds(tmp_path):
    saver = AutoSaver(tmp_path, interval_s=0.01)
    (tmp_path / "arrays").touch()
    saver.queue_save(make_contents(5))
    deadline = time.monotonic() + 60
    while saver.save_error is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert "cannot save" in saver.save_error
    (tmp_path / "arrays").unlink()
    saver.close()
    assert saver.save_error is None and get_gray_levels(read_current_contents(tmp_path)) == [5]


def test_counts_are_reindexed_by_name_for_another_detector():
    old = make_contents(1, 2).counts
    assert old.reindex(("dog", "Person", "")).scenes[3].tolist() == [0, 2, 0]
    merged = old.merge_counts(NamedSiteCounts().reindex(("dog", "car", "")))
    assert merged.reindex(("person",)).scenes[3, 0] == 2


def test_memory_can_be_saved_at_interpreter_shutdown(tmp_path):
    program = f"""
import atexit, pathlib, concurrent.futures.thread
from bio_vision.memory.contents import Contents
from bio_vision.memory.store import Memory
atexit.register(Memory(pathlib.Path({str(tmp_path)!r})).save, Contents(feature_network="a"), "run")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert read_current_contents(tmp_path).feature_network == "a"
