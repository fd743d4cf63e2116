"""A depth camera on a driving base, in the real Gazebo. `make test-gazebo` runs this."""

import os

import numpy as np
import pytest

from benchmarks.depth.driving import VELOCITY_PROFILES, measure_driving
from bio_vision.settings import Settings
from bio_vision.sim.gazebo.client import HOME_VARIABLE
from bio_vision.sim.gazebo.rover import drive_rover

pytestmark = pytest.mark.skipif(HOME_VARIABLE not in os.environ, reason="make test-gazebo")


def test_parallax_makes_no_track_and_positions_are_within_5_percent_of_the_range():
    metrics = measure_driving(
        drive_rover(VELOCITY_PROFILES["weaving"], 3), Settings(scene_model="")
    )
    assert metrics.tracks >= 3
    assert [label for label, detector_score in metrics.false_tracks if not detector_score] == []
    assert metrics.wrong_examples == []
    assert len(metrics.position_errors) >= 15
    assert np.percentile(metrics.position_errors, 90) < 0.05
