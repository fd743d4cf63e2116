"""Upper bounds on one frame's size. Each is checked before the allocation that it guards."""

from bio_vision.core.errors import InputError

MAX_SIDE_PX = 16_384
MAX_MEGAPIXELS = 160
MAX_OBJECT_COUNT = 2000
IMAGE_LIMIT = f"the limit is {MAX_SIDE_PX} pixels a side and {MAX_MEGAPIXELS} megapixels"


def check_image_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PX or width * height > MAX_MEGAPIXELS * 10**6:
        raise InputError(f"the image is {width}x{height}, but {IMAGE_LIMIT}")


def check_object_count(count: int) -> None:
    if count > MAX_OBJECT_COUNT:
        raise InputError(f"{count} objects in one frame, but the limit is {MAX_OBJECT_COUNT}")
