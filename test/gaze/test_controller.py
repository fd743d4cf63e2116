from dataclasses import replace

import numpy as np
import pytest

from bio_vision.cameras.mount import Pose
from bio_vision.core.errors import InputError
from bio_vision.core.lens import Lens
from bio_vision.gaze.settings import GazeSettings
from bio_vision.nodes.settings import load_setting_group


def make_actor(track_id, pan, speed_deg_s=0, label="person", score=0.99, interval_s=(0, 1e9)):
    def get_state(time_s, zoom):
        is_present = interval_s[0] <= time_s < interval_s[1]
        return (track_id, label, score, pan + speed_deg_s * time_s) if is_present else None

    return get_state


@pytest.mark.parametrize("transport_delay_s", [0, 0.1, 0.3, 0.5])
def test_late_frames_do_not_make_a_step_overshoot(make_simulation, transport_delay_s):
    pans = (
        make_simulation(make_actor(1, 20), task="person", transport_delay_s=transport_delay_s)
        .run_until(6)
        .pans
    )
    assert pans[-1] == pytest.approx(20, abs=0.5)
    assert np.diff(pans).min() >= 0


@pytest.mark.parametrize(("delay_s", "calibrated_delay_s"), [(0.3, 0.3), (0.3, 0), (0.5, 0)])
def test_unstamped_camera_delay_causes_no_overshoot(make_simulation, delay_s, calibrated_delay_s):
    pans = (
        make_simulation(
            make_actor(1, 20),
            task="person",
            unstamped_delay_s=delay_s,
            camera_delay_s=calibrated_delay_s,
        )
        .run_until(5)
        .pans
    )
    assert 19.5 < max(pans) < 20.02


@pytest.mark.parametrize("delay_s", [0.1, 0.3, 0.5])
@pytest.mark.parametrize("delay_name", ["transport_delay_s", "unstamped_delay_s"])
def test_camera_does_not_oscillate_after_the_target_stops(make_simulation, delay_name, delay_s):
    def get_walker_state(time_s, zoom):
        return 1, "person", 0.99, 15 * min(time_s, 3)

    pans = np.array(
        make_simulation(get_walker_state, task="person", **{delay_name: delay_s}).run_until(10).pans
    )
    peak_index = pans.argmax()
    assert np.diff(pans[: peak_index + 1]).min() >= 0
    assert np.diff(pans[peak_index:]).max(initial=0) <= 0
    assert pans[-60:] == pytest.approx(45, abs=3)


def test_moving_target_is_centered_despite_late_frames(make_simulation):
    simulation = make_simulation(
        make_actor(1, 0, speed_deg_s=20), task="person", transport_delay_s=0.3, mount_delay_s=0.075
    )
    pans = simulation.run_until(3.5).pans
    assert pans[-1] == pytest.approx(20 * (len(pans) - 1) / 30, abs=1)


def test_task_selects_the_class_and_an_id_overrides_it(make_simulation):
    simulation = make_simulation(
        make_actor(1, 15), make_actor(2, -10, label="cat"), task=" Cat,"
    ).run_until(4)
    assert simulation.pans[-1] == pytest.approx(-10, abs=0.5)
    simulation.gaze.follow_track(1)
    assert simulation.run_until(9).pans[-1] == pytest.approx(15, abs=0.5)
    assert simulation.states == ["following 2", "following 1"]


def test_without_a_task_only_moving_tracks_are_followed(make_simulation):
    assert make_simulation(make_actor(1, 15)).run_until(12).moves == []
    assert make_simulation(make_actor(1, 15), make_actor(2, 0, speed_deg_s=-8)).run_until(
        3
    ).states == ["following 2"]


def test_target_beyond_the_pan_limit_is_released_and_the_camera_goes_home(make_simulation):
    simulation = make_simulation(
        make_actor(1, 0, speed_deg_s=20), task="person", max_pan=40, home_pan=-5
    ).run_until(14)
    assert max(simulation.pans) == pytest.approx(40, abs=0.5)
    assert max(move.goal.pan_rad for move in simulation.moves) <= np.radians(40) + 1e-9
    assert simulation.pans[-1] == pytest.approx(-5, abs=0.5)
    assert simulation.states == ["following 1", "home"]


def test_camera_holds_at_a_mechanical_limit_and_then_goes_home(make_simulation):
    simulation = make_simulation(
        make_actor(1, 0, speed_deg_s=20), task="person", limit_deg=30
    ).run_until(14)
    limit_indices = np.flatnonzero(np.isclose(simulation.pans, 30, atol=2))
    assert max(simulation.pans) == pytest.approx(30, abs=0.5)
    assert len(limit_indices) > 30
    assert np.diff(limit_indices).max() == 1
    assert simulation.pans[-1] == pytest.approx(0, abs=0.5)


def test_pan_speed_is_limited_to_max_speed(make_simulation):
    pans = make_simulation(make_actor(1, 25), task="person", max_speed=5).run_until(2).pans
    assert np.diff(pans).max() * 30 == pytest.approx(5)


def test_mount_stops_when_images_stop(make_simulation):
    simulation = (
        make_simulation(make_actor(1, 0, speed_deg_s=20), task="person")
        .run_until(2)
        .run_until(5, has_images=False)
    )
    assert np.ptp(simulation.pans[-45:]) == 0
    assert simulation.pans[-1] < 20 * 3


def test_stale_images_move_nothing(make_simulation):
    assert (
        make_simulation(make_actor(1, 20), task="person", transport_delay_s=3).run_until(5).moves
        == []
    )


def test_task_target_is_reacquired_under_a_new_id_after_occlusion(make_simulation):
    before = make_actor(1, 0, 10, interval_s=(0, 2))
    after = make_actor(5, 0, 10, interval_s=(3, 99))
    simulation = make_simulation(before, after, make_actor(2, 21, label="cat"), task="person")
    assert simulation.run_until(7).states == ["following 1", "following 5"]


def test_requested_id_is_not_replaced_by_a_new_track_on_its_path(make_simulation):
    before = make_actor(1, 0, 10, interval_s=(0, 2))
    after = make_actor(5, 0, 10, interval_s=(3, 99))
    simulation = make_simulation(before, after, task="person", search_s=3)
    simulation.gaze.follow_track(1)
    assert simulation.run_until(10).states == ["following 1", "searching for 1", "lost 1"]
    assert (simulation.gaze.target_state, simulation.gaze.target_report) == ("lost", None)
    assert simulation.pans[-1] == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("direction", [1, -1])
def test_search_finds_a_target_that_went_on_out_of_view(make_simulation, direction):
    before = make_actor(1, 0, 5 * direction, interval_s=(0, 1))
    after = make_actor(1, 75 * direction, interval_s=(2, 99))
    simulation = make_simulation(before, after)
    simulation.gaze.follow_track(1)
    assert simulation.run_until(11).states == ["following 1", "searching for 1", "following 1"]
    assert simulation.pans[-1] == pytest.approx(75 * direction, abs=1)


def test_target_direction_includes_the_pose_of_the_turning_mount(make_simulation):
    simulation = make_simulation(make_actor(1, 25), task="person").run_until(0.5)
    x, y, z = simulation.gaze.target_report.direction
    assert 5 < simulation.pans[-1] < 20
    assert (np.degrees(np.arctan2(y, x)), z) == pytest.approx((25, 0), abs=0.01)


def test_inspected_track_is_not_reported_as_a_target(make_simulation):
    gaze = make_simulation(make_actor(1, 5, score=0.4)).run_until(10).gaze
    assert (gaze.doing, gaze.target_state, gaze.target_report) == ("looking at 1", "none", None)


def test_requested_track_is_followed_again_when_it_reappears(make_simulation):
    simulation = make_simulation(
        make_actor(1, 9, interval_s=(0, 1)),
        make_actor(1, 9, interval_s=(6, 99)),
        make_actor(2, 0, speed_deg_s=2),
    )
    simulation.gaze.follow_track(1)
    assert simulation.run_until(8).states == ["following 1", "searching for 1", "following 1"]


def test_uncertain_tracks_are_inspected_once_each_lowest_score_first(make_simulation):
    zoomed_times_s = []

    def get_distant_cat_state(time_s, zoom):
        zoomed_times_s.extend([time_s] * (zoom > 2))
        return 1, "cat", 0.95 if zoomed_times_s else 0.2, 18

    simulation = make_simulation(get_distant_cat_state, make_actor(2, 5, score=0.4)).run_until(30)
    inspections = [state for state in simulation.states if state != "home"]
    assert inspections == ["looking at 1", "looking at 2"]
    assert simulation.pans[round(zoomed_times_s[0] * 30)] == pytest.approx(18, abs=5)
    assert (simulation.pans[-1], simulation.zooms[-1]) == pytest.approx((0, 1), abs=0.4)


def test_patrol_reverses_at_unreported_mechanical_limits(make_simulation):
    pans = make_simulation(idle="patrol", limit_deg=50).run_until(50).pans
    assert (min(pans), max(pans)) == pytest.approx((-50, 50), abs=0.5)
    assert np.mean(np.diff(pans) == 0) > 0.25


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"home_pan": 100}, "home_pan"),
        ({"mount": "pelco://admin:secret@127.0.0.1"}, "onvif://"),
        ({"pan_scale": 0}, "pan_scale"),
    ],
)
def test_invalid_settings_are_named_in_the_error(values, cause):
    with pytest.raises(InputError, match=cause) as error:
        load_setting_group(GazeSettings, None, values)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("servo_lag_s", [0, 0.05, 0.1])
def test_servo_lag_does_not_slow_a_step(make_simulation, servo_lag_s):
    simulation = make_simulation(make_actor(1, 20), task="person")
    simulation.mount.servo_lag_s = servo_lag_s
    pans = simulation.run_until(6).pans
    assert pans[round(1.65 * simulation.mount.rate_hz)] > 18
    assert max(pans) < 20.02


def test_setpoint_stays_near_a_blocked_mount(make_simulation):
    simulation = make_simulation(make_actor(1, 20), task="person")
    simulation.mount.execute = lambda move: None
    assert max(move.start.pan_rad for move in simulation.run_until(10).moves) < np.radians(8)


@pytest.mark.parametrize(
    "lens",
    [Lens(380, 380, 330, 240, (-0.32, 0.1)), Lens(300, 300, 320, 240, (0.02,), is_fisheye=True)],
)
def test_first_move_aims_at_the_true_bearing_through_a_distorting_lens(make_simulation, lens):
    simulation = make_simulation(make_actor(1, 0), task="person")
    center = lens.project(np.array([np.tan(np.radians(35)), 0]))
    boxes = np.array([[*center - 18, *center + 18]])
    simulation.gaze.pose_history.add_pose(Pose(), 0)
    move = simulation.gaze.update(replace(simulation.build_tracks(0, Pose()), boxes=boxes), 0, lens)
    assert np.degrees(move.goal[:2]) == pytest.approx((-35, 0), abs=0.01)
