"""Tracking while the camera turns."""

from itertools import islice

from bio_vision.cameras.mount import Pose
from bio_vision.pipeline import Pipeline
from bio_vision.settings import Settings
from bio_vision.sim.pan_tilt import Actor, PanTiltCamera


def test_static_objects_stay_static_and_keep_their_ids_while_out_of_view():
    camera = PanTiltCamera([Actor("astronaut", [(0, -0.2)]), Actor("motorcycle", [(0, 0.1)])])
    camera.rate_hz = 15
    frames, ids = iter(camera), []
    with Pipeline(Settings(scene_model="", learn=False)) as pipeline:
        for pan_rad, seconds in ((0, 1), (1.1, 3), (0, 3)):
            camera.move(Pose(pan_rad), 1.5)
            for frame in islice(frames, seconds * 15):
                tracks = pipeline.update(*frame)
                assert not (
                    pipeline.track_table.has_moved * pipeline.track_table.is_confirmed
                ).any()
            ids.append({(track.label, track.id) for track in tracks})
    assert {label for label, _ in ids[0]} == {"person", "motorcycle"}
    assert not ids[0] & ids[1]
    assert ids[2] == ids[0]
