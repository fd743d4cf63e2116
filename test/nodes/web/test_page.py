"""The page in headless Chromium, against a graph with the simulator and the default detector."""

import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from rcl_interfaces.srv import GetParameters, SetParametersAtomically
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray
from yarl import URL

from bio_vision.memory.report import read_current_contents
from bio_vision.nodes.conversions.detections import msg_to_tracks
from test.nodes.conftest import create_observer
from test.nodes.test_manual import get_documented_endpoints, get_running_endpoints
from test.nodes.web.conftest import launch_with_page

MARKUP_NAME = "<img src=x onerror=fail()>"
PAGODA_BOX = 85, 8, 280, 135
"""Left, top, right and bottom in the simulator's image, at the mount's home pose."""


@pytest.fixture(scope="module")
def graph(tmp_path_factory, browser):
    directory = tmp_path_factory.mktemp("page")
    # Live, a busy machine would drop so many frames that tracks change their ids.
    arguments = "source:=sim:demo", "scene_model:=", "lockstep:=true", "learn:=false"
    arguments += (f"memory:={directory / 'site'}",)
    with create_observer(directory) as observer:
        url = launch_with_page(observer, *arguments)
        yield SimpleNamespace(observer=observer, url=url, arguments=arguments)


@pytest.fixture
def live_page(graph, page):
    page.goto(graph.url)
    expect(page.locator(".track").first).to_be_visible()
    return page


def to_page_point(page, x, y):
    """Converts the simulator's pixels to the page's."""
    canvas = page.locator("#video").bounding_box()
    scale = min(canvas["width"] / 640, canvas["height"] / 480)
    center_x, center_y = canvas["x"] + canvas["width"] / 2, canvas["y"] + canvas["height"] / 2
    return center_x + scale * (x - 320), center_y + scale * (y - 240)


def draw_box(page, tool, box):
    page.get_by_role("button", name=tool).click()
    page.mouse.move(*to_page_point(page, *box[:2]))
    page.mouse.down()
    page.mouse.move(*to_page_point(page, *box[2:]))
    page.mouse.up()


def submit_name(page, name):
    page.get_by_label("Name", exact=True).fill(name)
    page.keyboard.press("Enter")


def read_examples(graph):
    return read_current_contents(graph.observer.directory / "site").examples


def test_drawn_box_is_taught_and_its_name_stays_text(graph, live_page):
    draw_box(live_page, "Teach by box", PAGODA_BOX)
    submit_name(live_page, "a, b")
    expect(live_page.locator("#dialog-error")).to_contain_text("comma")
    submit_name(live_page, MARKUP_NAME)
    expect(live_page.locator("#dialog")).to_be_hidden()
    (example,) = [example for example in read_examples(graph) if example.label == MARKUP_NAME]
    assert example.aspect == pytest.approx(195 / 127, rel=0.15)
    expect(live_page.locator(".track", has_text=MARKUP_NAME).first).to_be_visible()
    live_page.get_by_role("link", name="Memory").click()
    card = live_page.locator("#classes .card", has_text=MARKUP_NAME)
    card.get_by_role("button", name="Forget").click()
    live_page.locator("#dialog-submit").click()
    expect(card).to_have_count(0)


def test_example_is_deleted_restored_and_relabeled(graph, live_page):
    def get_labels():
        return sorted(each.label for each in read_examples(graph) if each.label != MARKUP_NAME)

    for box in (PAGODA_BOX, (400, 250, 500, 300)):
        draw_box(live_page, "Teach by box", box)
        submit_name(live_page, "roof")
        expect(live_page.locator("#dialog")).to_be_hidden()
    live_page.get_by_role("link", name="Memory").click()
    tiles = live_page.locator("#classes .card", has_text="roof").locator(".example:has(img)")
    expect(tiles).to_have_count(2)
    deleted_id = tiles.first.get_attribute("data-id")
    tiles.first.click()
    live_page.get_by_role("button", name="Delete").click()
    expect(tiles).to_have_count(1)
    assert get_labels() == ["roof"] and tiles.get_attribute("data-id") != deleted_id

    live_page.locator("#rollback").click()
    live_page.locator("#dialog-submit").click()
    expect(tiles).to_have_count(2)
    tiles.first.click()
    live_page.locator("#relabel-examples").click()
    submit_name(live_page, "wall")
    expect(tiles).to_have_count(1)
    assert get_labels() == ["roof", "wall"]

    observer = graph.observer
    ids = [Parameter("ids", value=[deleted_id]).to_parameter_msg()]
    result = observer.call_service(SetParametersAtomically, "learner/crops", parameters=ids).result
    assert not result.successful and "private" in result.reason
    assert observer.run_command("memory", "delete", "--id", deleted_id)[0] == 0
    expect(live_page.locator("#classes .card", has_text="wall")).to_have_count(0)
    assert observer.run_command("memory", "forget")[0] == 0

    live_page.get_by_label("Site learning").check()
    observer.wait_until(
        lambda: "paused" not in observer.call_service(Trigger, "learner/show").message
    )
    assert observer.run_command("memory", "pause")[0] == 0
    expect(live_page.get_by_label("Site learning")).not_to_be_checked()


def test_named_track_is_recognized_and_listed_in_the_memory(live_page):
    live_page.locator(".track", has_text="person").first.click()
    live_page.locator("#name-track").click()
    submit_name(live_page, "visitor")
    expect(live_page.locator(".track", has_text="visitor (person)")).to_have_count(1)
    live_page.get_by_role("link", name="Memory").click()
    card = live_page.locator(".individual", has_text="visitor")
    expect(card.locator("img").first).to_be_visible()
    card.get_by_role("button", name="Forget").click()
    live_page.locator("#dialog-submit").click()
    expect(card).to_have_count(0)


def test_drawn_region_is_ignored_until_it_is_removed(graph, live_page):
    def get_setting():
        service = "attention/get_parameters"
        response = graph.observer.call_service(GetParameters, service, names=["ignore"])
        return response.values[0].string_value

    draw_box(live_page, "Ignore region", (320, 24, 576, 96))
    expect(live_page.locator(".region")).to_have_count(1)
    fractions = list(map(float, get_setting().split(",")))
    assert fractions == pytest.approx([0.5, 0.05, 0.9, 0.2], abs=0.01)
    live_page.get_by_role("button", name="Remove").click()
    expect(live_page.locator(".region")).to_have_count(0)
    assert get_setting() == ""


def test_status_command_and_launch_log_describe_the_graph(graph):
    observer = graph.observer
    expected = f"detector facebook/detr-resnet-50; tracks on /{observer.namespace}/tracks"
    observer.wait_until(
        lambda: re.search(f"ready: sim:demo, 640x480 at .* Hz, {expected}", observer.log)
    )
    exit_status, stdout, _ = observer.run_command("status", "--json")
    status = json.loads(stdout)
    assert exit_status == 0 and status["source"] == "sim" and status["cpu_percent"] > 0
    assert 0 <= status["detector_share"] < 1  # A static scene may have had no recent call.
    assert "person" in [track["label"] for track in status["tracks"]]
    assert re.search(r"\n +\d+ +\d+% .* person\n", observer.run_command("status")[1])


def test_stall_is_shown_until_frames_return(graph, live_page):
    observer = graph.observer
    assert observer.change_state("camera", "deactivate")
    expect(live_page.locator("#alerts")).to_contain_text("attention: no images on image_raw")
    assert observer.change_state("camera", "activate")
    expect(live_page.locator("#alerts")).to_be_empty()


def test_clicked_track_is_followed_until_the_user_steers(graph, live_page):
    observer = graph.observer
    states = observer.collect_messages(JointState, "joint_states", 1)
    messages = observer.collect_messages(Detection2DArray, "tracks", 1)

    def find_motorcycle(min_x, max_x):
        """Stores its id and center in `selection`, if the center is between these columns."""
        for track in msg_to_tracks(messages[-1]) if messages else ():
            left, top, width, height = track.box
            if track.label == "motorcycle" and min_x < left + width / 2 < max_x:
                selection[:] = track.id, left + width / 2, top + height / 2
                return True

    selection = []
    observer.wait_until(lambda: find_motorcycle(450, 640))  # Where it parks.
    track_id, x, y = selection
    expect(live_page.locator(".track", has_text=f"#{track_id}motorcycle")).to_be_visible()
    live_page.mouse.click(*to_page_point(live_page, x, y))
    live_page.locator("#follow-track").click()
    expect(live_page.locator("#gaze")).to_have_text(f"following #{track_id}")
    observer.wait_until(lambda: find_motorcycle(270, 370) and states[-1].position[0] < -0.15)

    pan_rad = states[-1].position[0]
    live_page.get_by_label("Pan left").hover()
    live_page.mouse.down()
    observer.wait_until(lambda: states[-1].position[0] > pan_rad + 0.1)
    live_page.mouse.up()
    expect(live_page.locator("#gaze")).to_have_text("off")
    live_page.get_by_label("Automatic gaze").check()
    expect(live_page.locator("#gaze")).not_to_have_text("off")


def test_web_node_uses_documented_topics_and_only_while_a_page_is_open(graph, live_page):
    observer = graph.observer

    def get_subscriptions():
        endpoints = get_running_endpoints(observer, f"/{observer.namespace}", omitted_nodes=())
        return {name for node, role, name, _ in endpoints if (node, role) == ("web", "subscribes")}

    observer.wait_until(lambda: get_subscriptions() >= {"image_raw", "tracks", "detector_calls"})
    documented = {name for _, _, name, _ in get_documented_endpoints("vap")}
    assert get_subscriptions() <= {name for name in documented if "_internal" not in name}
    live_page.goto("about:blank")
    observer.wait_until(lambda: get_subscriptions() == {"/parameter_events"}, get_subscriptions)


def test_page_reports_a_terminated_graph_and_reconnects(graph, live_page):
    assert graph.observer.interrupt_and_wait() == 0 and "Traceback" not in graph.observer.log
    expect(live_page.locator("#connection")).to_have_text("Disconnected")
    expect(live_page.locator(".track")).to_have_count(0)
    launch_with_page(graph.observer, *graph.arguments, port=URL(graph.url).port)
    expect(live_page.locator("#connection")).to_have_text("Connected")
    expect(live_page.locator(".track", has_text="motorcycle")).to_be_visible()
    expect(live_page.locator("#video-notice")).to_be_hidden()
