import shutil

import cv2
import numpy as np
import pytest

from bio_vision.asm3d.datasets import load_dataset
from bio_vision.sim.cube.objects import Body, make_cubes


def test_reads_any_image_size_and_format_and_ignores_desktop_metadata(photo_directory):
    cv2.imwrite(str(photo_directory / "dent/99.JPG"), np.full((300, 400), 77, np.uint8))
    for ignored_name in ("dent/Thumbs.db", "dent/._1.png", ".DS_Store", "README.txt"):
        (photo_directory / ignored_name).write_text("x")
    (photo_directory / "__MACOSX").mkdir()
    (photo_directory / "good").rename(photo_directory / "Good")
    test = load_dataset(str(photo_directory)).test
    assert test.classes == ("dent", "scratch", "stain")
    assert (test.images[test.labels == 0][-1] == 77).all()


def test_no_photo_is_in_two_splits(photo_directory):
    dataset = load_dataset(str(photo_directory))
    splits = dataset.train, dataset.validation, dataset.test
    images = [image.tobytes() for split in splits for image in (*split.images, *split.backgrounds)]
    assert len(set(images)) == len(images) == 4 * 12


def test_faces_without_target_show_background_photos_or_else_patches(photo_directory):
    def get_background_faces():
        split = load_dataset(str(photo_directory)).train
        cube = make_cubes(split, Body(), np.array([0]), np.random.default_rng(0))
        faces = [face.tobytes() for face in cube.faces[0]]
        faces.remove(split.images[0].tobytes())
        return set(faces)

    backgrounds = {
        image.tobytes() for image in load_dataset(str(photo_directory)).train.backgrounds
    }
    assert get_background_faces() <= backgrounds
    shutil.rmtree(photo_directory / "good")
    assert len(get_background_faces() - backgrounds) == 3


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda directory: (directory / "crack").mkdir(), "crack holds no images"),
        (lambda directory: (directory / "dent/3.png").write_text("no"), "dent/3.png"),
        (lambda directory: (directory / "dent/notes.txt").write_text("no"), "dent/notes.txt"),
        (
            lambda directory: [path.unlink() for path in directory.glob("stain/1*")],
            "stain needs at least 10",
        ),
        (
            lambda directory: [shutil.rmtree(path) for path in directory.glob("[ds]*")],
            "subdirectory",
        ),
        (shutil.rmtree, "is not a directory"),
    ],
)
def test_error_names_the_fault_in_a_photo_directory(
    run_asm3d, photo_directory, tmp_path, corrupt, expected_message
):
    corrupt(photo_directory)
    status, _, error = run_asm3d(
        "train", "--dataset", photo_directory, "--output", tmp_path / "run"
    )
    assert (status, expected_message in error) == (2, True), error
    assert not (tmp_path / "run").exists()


def test_example_does_not_overwrite_a_directory(run_asm3d, photo_directory):
    original_bytes = (photo_directory / "dent/0.png").read_bytes()
    assert run_asm3d("example", photo_directory, "--seed", 1)[0] == 2
    assert (photo_directory / "dent/0.png").read_bytes() == original_bytes
