import pytest
import torch

from bio_vision.cli.main import main


@pytest.fixture
def run_asm3d(capsys):
    """A function that runs `bio-vision asm3d` and returns status, stdout and last stderr line."""

    def run_command(*arguments):
        status = main(["asm3d", *map(str, arguments)])
        stdout, stderr = capsys.readouterr()
        return status, stdout, (stderr.splitlines() or [""])[-1]

    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield run_command
    torch.set_num_threads(thread_count)


@pytest.fixture
def photo_directory(run_asm3d, tmp_path):
    assert run_asm3d("example", tmp_path / "my parts é", "--count", 12)[0] == 0
    return tmp_path / "my parts é"
