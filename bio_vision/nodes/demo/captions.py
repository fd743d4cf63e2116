"""The demo's captions. Each result in them is read from the recording."""

import math
from typing import NamedTuple

from bio_vision.nodes.demo.recorder import TAUGHT_LABEL, Recording
from bio_vision.sim.pan_tilt.demo_scene import CROSSING_S, FOLLOWING_S, TEACHING_S

PART_COUNT = 4
REAPPEARANCE_S = TEACHING_S - 2


class Caption(NamedTuple):
    part: int
    title: str
    text: str
    result: str
    """What has happened by this frame. Empty until something has."""


def build_caption(recording: Recording, stamp_s: float) -> Caption:
    if stamp_s < CROSSING_S:
        call_count = sum(each <= stamp_s for each in recording.detector_regions)
        frame_count = sum(each <= stamp_s for each in recording.tracks)
        text = (
            "The detector runs only when and where it is needed, often at a reduced size. Amber "
            "marks each call. Between calls, optical flow moves the boxes."
        )
        return Caption(1, "Attention", text, f"Ran on {call_count} of {frame_count} frames")
    if stamp_s < TEACHING_S:
        text = "One person walks behind the other. A detector alone loses whoever is hidden."
        return Caption(2, "Occlusion", text, _describe_occlusion(recording, stamp_s))
    cone_ids = [f"#{track.id}" for track in recording.get_tracks(stamp_s, TAUGHT_LABEL)]
    if stamp_s < FOLLOWING_S:
        text = (
            f"The detector has no {TAUGHT_LABEL} class. Five photos add one to the running graph."
        )
        result = f"Taught, and found as {', '.join(cone_ids)}" if cone_ids else "Taught"
        return Caption(3, "Teaching", text, result if stamp_s >= recording.taught_s else "")
    text = "The camera turns to follow one person, and brings a second cone into view."
    people = recording.get_tracks(FOLLOWING_S, "person")
    pans_rad = [pan_rad for each, pan_rad in recording.pans_rad.items() if each <= stamp_s]
    result = f"Following #{people[0].id}, pan {math.degrees(pans_rad[-1]):.0f}°" if people else ""
    return Caption(4, "Following", text, result)


def _describe_occlusion(recording: Recording, stamp_s: float) -> str:
    """The person who walks is rightmost before the crossing, and leftmost after it."""
    before = recording.get_tracks(CROSSING_S, "person")
    after = recording.get_tracks(stamp_s, "person")
    if not before:
        return ""
    if stamp_s < REAPPEARANCE_S or not after:
        return f"Watch #{before[-1].id}"
    if after[0].id == before[-1].id:
        return f"Still #{after[0].id} on the other side"
    return f"#{before[-1].id} came back as #{after[0].id}"
