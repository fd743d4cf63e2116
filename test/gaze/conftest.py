import math
from collections import deque
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pytest

from bio_vision.cameras.mount import SimulatedMount
from bio_vision.cameras.source import Frame
from bio_vision.core.records import TrackTable, concatenate_rows
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.settings import GazeSettings

LABELS = ("person", "cat")
SIZE = np.array([640, 480], np.float32)


class ImagelessMount(SimulatedMount):
    focal_px, max_zoom = 560.0, 8.0

    def __iter__(self):
        for index in range(10**6):
            self._pose = self._advance_servos(1 / self.rate_hz)
            yield Frame(None, index / self.rate_hz)


class GazeSimulation:
    """The gaze on a simulated mount, with exact tracks of actors on the horizon.

    An actor is a function of time and zoom that returns None or (id, class, score, pan in degrees).
    """

    def __init__(
        self,
        *actors,
        task="",
        transport_delay_s=0.0,
        unstamped_delay_s=0.0,
        limit_deg=170,
        **settings,
    ):
        self.mount = ImagelessMount((math.radians(limit_deg), 0.5), 3.0)
        self.gaze = Gaze(GazeSettings(**settings), LABELS, task)
        self._actors = actors
        self._transport_delay_s = transport_delay_s
        self._unstamped_delay_s = unstamped_delay_s
        self._frames, self._queue = iter(self.mount), deque()
        self.pans, self.zooms, self.states, self.moves = [], [], [], []

    def run_until(self, until_s, has_images=True):
        for _, now_s in takewhile(lambda frame: frame.stamp < until_s, self._frames):
            pose = self.mount.pose()
            self.gaze.pose_history.add_pose(pose, now_s)
            self._queue.append((self.build_tracks(now_s, pose), now_s + self._unstamped_delay_s))
            while (
                has_images and self._queue and self._queue[0][1] + self._transport_delay_s <= now_s
            ):
                if move := self.gaze.update(*self._queue.popleft(), self.mount.focal_px):
                    self.mount.execute(move)
                    self.moves.append(move)
            self.pans.append(math.degrees(pose.pan_rad))
            self.zooms.append(pose.zoom)
            if self.gaze.doing not in self.states[-1:]:
                self.states.append(self.gaze.doing)
        return self

    def build_tracks(self, now_s, pose):
        tracks = replace(TrackTable.empty(2), image_size=SIZE)
        focal_px = self.mount.focal_px * pose.zoom
        for actor in self._actors:
            state, next_state = actor(now_s, pose.zoom), actor(now_s + 1e-3, pose.zoom)
            if state is None:
                continue
            track_id, label, score, pan = state
            offset_rad = pose.pan_rad - math.radians(pan)
            x, y = 320 + focal_px * math.tan(offset_rad), 240 - focal_px * math.tan(pose.tilt_rad)
            if abs(offset_rad) > 1 or not 0 < x < 640:
                continue
            velocity_rad_s = math.radians((next_state or state)[3] - pan) / 1e-3
            half_size_px = 18 * pose.zoom
            row = TrackTable.from_columns(
                score * (np.array([LABELS]) == label),
                track_id=track_id,
                boxes=(x - half_size_px, y - half_size_px, x + half_size_px, y + half_size_px),
                is_confirmed=score >= 0.5,
                detector_score=score,
                has_moved=velocity_rad_s != 0,
                velocity=(-velocity_rad_s * focal_px / math.cos(offset_rad) ** 2, 0),
            )
            tracks = concatenate_rows(tracks, row)
        return tracks


@pytest.fixture
def make_simulation():
    return GazeSimulation
