"""The asm3d graph's page, and a page that has a token but no graph."""

from playwright.sync_api import expect
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Classification

from bio_vision.nodes.runtime.topics import LATCHED_QOS
from test.nodes.web.conftest import launch_with_page

TOKEN = "0123456789abcdef"


def test_page_opened_after_a_search_shows_all_of_it(observer, page):
    results = observer.collect_messages(Classification, "search_result", LATCHED_QOS)
    paths = observer.collect_messages(JointTrajectory, "search_path", LATCHED_QOS)
    url = launch_with_page(observer, "dataset:=defects", "orbit_speed:=720", graph="asm3d")
    observer.wait_until(
        lambda: results and paths and paths[-1].header.stamp == results[-1].header.stamp
    )
    label, view_count = results[-1].results[0].class_id, len(paths[-1].points)
    page.goto(url)
    expect(page.locator("#search-result")).to_contain_text(f"Result: {label}")
    expect(page.locator(".probability").first).to_contain_text(label)
    expect(page.locator("#view-list img")).to_have_count(view_count)
    expect(page.locator("#path .pose")).to_have_count(view_count)
    page.get_by_role("button", name="Next object").click()
    observer.wait_for_messages(results, 2)


def test_token_form_opens_a_page_that_reports_the_missing_graph(observer, page):
    page.goto(launch_with_page(observer, "only:=web", f"web_token:={TOKEN}"))
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#connection")).to_have_text("No graph")
    assert TOKEN not in page.url + observer.log
    assert observer.change_state("web", "deactivate")
    expect(page.locator("#connection")).to_have_text("Busy")
