"""Shows frames on the screen."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import cv2

from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError

TITLE = "bio_vision"
QUIT_KEYS = (ord("q"), 27)


@contextmanager
def open_window(should_block: bool) -> Iterator[Callable[[Image], bool]]:
    """Yield a function that shows a frame, and returns False once the user closes the window.

    With `should_block`, as for a photo, the function blocks until then.
    """
    if not os.environ.get("DISPLAY"):  # Qt would abort the whole process.
        raise InputError("--show needs a screen, but DISPLAY is not set; use --output instead")

    def is_open(wait_ms: int) -> bool:
        key = cv2.waitKey(wait_ms)
        return key not in QUIT_KEYS and cv2.getWindowProperty(TITLE, cv2.WND_PROP_VISIBLE) > 0

    def show_image(image: Image) -> bool:
        cv2.imshow(TITLE, image)
        while should_block and is_open(100):
            pass
        return not should_block and is_open(1)

    cv2.namedWindow(TITLE, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
    cv2.resizeWindow(TITLE, 960, 720)
    try:
        yield show_image
    finally:
        cv2.destroyAllWindows()
