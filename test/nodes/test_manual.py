"""docs/nodes.md and the RViz views, against the running nodes."""

import re
from functools import partial
from importlib import import_module
from pathlib import Path

import cv2
import yaml
from rcl_interfaces.srv import ListParameters
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from bio_vision.core.installed import find_shared_file
from bio_vision.nodes.launch.registry import GRAPHS, WEB_NODES
from test.nodes.fakes import NOISE_IMAGE

DOCS = Path(__file__).parents[2] / "docs"
ROS_OWN_PARAMETERS = {"start_type_description_service"}
WEB_ARGUMENTS = "web:=true", "web_port:=0"
FIXED_FRAMES = {"vap": "view", "asm3d": "base"}
DISPLAYS = {
    "rviz_default_plugins/Image": "sensor_msgs/Image",
    "rviz_default_plugins/MarkerArray": "visualization_msgs/MarkerArray",
    "rviz_default_plugins/Pose": "geometry_msgs/PoseStamped",
}


def parse_sections(page):
    """Returns the table rows under each heading, as dicts keyed by column title."""
    rows_by_heading = {}
    for section in (DOCS / page).read_text().split("\n## ")[1:]:
        rows = rows_by_heading[section.partition("\n")[0]] = []
        for table in re.findall(r"(?:^\|.*\n)+", section + "\n", re.MULTILINE):
            titles, _, *body = (map(str.strip, line[1:].split("|")) for line in table.splitlines())
            titles = list(titles)
            rows += [dict(zip(titles, cells, strict=False)) for cells in body]
    return rows_by_heading


def find_code_spans(cell):
    return re.findall(r"`([^`]+)`", cell)


def get_documented_endpoints(graph):
    """Returns (node, role, name, type) for each topic and service in docs/nodes.md."""
    nodes, page, endpoints = list(GRAPHS[graph].nodes), parse_sections("nodes.md"), set()
    nodes = [node for node in nodes if node not in WEB_NODES]
    groups = {"all": nodes, "the first of a process": nodes[:1], "": []}
    for row in page[f"The {graph} graph"] + page["Every node"]:
        is_latched = row.get("notes", "").startswith("Latched")
        roles = {
            "from": "latches" if is_latched else "publishes",
            "to": "subscribes",
            "of": "serves",
        }
        for column in roles.keys() & row.keys():
            for node in groups.get(row[column], row[column].split(", ")):
                for name in find_code_spans(row.get("topic") or row["service"]):
                    endpoints.add((node, roles[column], name.replace("NODE", node), row["type"]))
    return endpoints


def get_running_endpoints(observer, namespace, omitted_nodes=WEB_NODES):
    """Returns (node, role, name, type) for each topic and service in the running graph."""
    observer_node, endpoints = observer.node, set()
    for node, node_namespace in observer_node.get_node_names_and_namespaces():
        if node_namespace != namespace or node in ("observer", *omitted_nodes):
            continue
        for role, names in (
            ("publishes", observer_node.get_publisher_names_and_types_by_node),
            ("subscribes", observer_node.get_subscriber_names_and_types_by_node),
            ("serves", observer_node.get_service_names_and_types_by_node),
        ):
            for name, (type_name,) in names(node, node_namespace):
                is_latched = role == "publishes" and any(
                    publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
                    for publisher in observer_node.get_publishers_info_by_topic(name)
                )
                name_and_type = (
                    name.removeprefix(f"{node_namespace}/"),
                    re.sub("/(msg|srv)/", "/", type_name),
                )
                endpoints.add((node, "latches" if is_latched else role, *name_and_type))
    return endpoints


def check_topics_and_services(observer, graph, namespaces):
    """Connects to every topic, since some nodes subscribe only on demand."""
    expected = get_documented_endpoints(graph)
    topics = {(name, type_name) for _, role, name, type_name in expected if role != "serves"}
    outputs = {name for _, role, name, _ in expected if role in ("publishes", "latches")}
    for namespace in namespaces:
        for name, type_name in topics:
            package, _, message = type_name.partition("/")
            message_type = getattr(import_module(f"{package}.msg"), message)
            if name in outputs and not name.startswith(("/", *GRAPHS[graph].nodes)):
                observer.collect_messages(message_type, f"{namespace}/{name}", 1)
            elif name not in outputs and not name.startswith("/"):
                observer.node.create_publisher(message_type, f"{namespace}/{name}", 1)
    actual = set()

    def is_complete():
        for _ in range(10):  # Graph queries are slow.
            observer.executor.spin_once(0.05)
        actual.update(*(get_running_endpoints(observer, namespace) for namespace in namespaces))
        return actual >= expected or actual - expected

    observer.wait_until(is_complete, lambda: f"only on the page: {expected - actual}")
    assert not actual - expected


def check_parameters(observer, graph, namespace):
    groups = {
        title.partition(" (")[0]: {name for row in rows for name in find_code_spans(row["name"])}
        for title, rows in parse_sections("settings.md").items()
    }
    rows = [row for row in parse_sections("nodes.md")[f"The {graph} graph"] if "parameters" in row]
    assert [row["node"] for row in rows] == list(GRAPHS[graph].nodes)
    for row in rows:
        titles = ["Clock", *re.findall(r"\[(\w+)\]", row["parameters"])]
        response = observer.call_service(
            ListParameters, f"{namespace}/{row['node']}/list_parameters"
        )
        names = set(response.result.names) - ROS_OWN_PARAMETERS
        assert names == set().union(*(groups[title] for title in titles)), row["node"]


def check_rviz_view(observer, graph, namespace):
    view = yaml.safe_load(find_shared_file(f"rviz/{graph}.rviz").read_text())[
        "Visualization Manager"
    ]
    assert view["Global Options"]["Fixed Frame"] == f"bio_vision_{FIXED_FRAMES[graph]}"
    displays = [display for display in view["Displays"] if "Topic" in display]
    assert displays
    for display in displays:
        topic = display["Topic"]
        name = topic["Value"].replace("/bio_vision", namespace)
        observer.wait_until(partial(observer.node.count_publishers, name))
        (publisher,) = observer.node.get_publishers_info_by_topic(name)
        qos = publisher.qos_profile
        assert publisher.topic_type.replace("/msg", "") == DISPLAYS[display["Class"]]
        assert qos.reliability == ReliabilityPolicy[topic["Reliability Policy"].upper()]
        assert (
            qos.durability == DurabilityPolicy[topic["Durability Policy"].upper().replace(" ", "_")]
        )


def test_vap_graph_matches_the_manual(observer, tmp_path):
    """The three cameras together use every topic. None publishes, so the graph is static."""
    simulated, compressed, external = cameras = [f"{observer.namespace}/{name}" for name in "abc"]
    cv2.imwrite(str(tmp_path / "wall.png"), NOISE_IMAGE)
    observer.launch_graph(
        f"namespace:={','.join(cameras)}",
        *("detector:=topic:DETECTOR", "depth_topic:=DEPTH/image", "wait_for_subscribers:=nobody"),
        *WEB_ARGUMENTS,
        f"{simulated}.gaze:=true",
        f"{simulated}.orbit_search:=true",
        f"{simulated}.publish_examples:=true",
        *(f"{compressed}.compressed:=true", f"{compressed}.source:={tmp_path / 'wall.png'}"),
        f"{external}.source:=topic:DRIVER/image",
    )
    check_topics_and_services(observer, "vap", [f"/{camera}" for camera in cameras])
    check_parameters(observer, "vap", f"/{simulated}")
    check_rviz_view(observer, "vap", f"/{simulated}")


def test_asm3d_graph_matches_the_manual(observer):
    observer.launch_graph(
        "dataset:=defects", "autostart:=false", "rate_hz:=1", *WEB_ARGUMENTS, graph="asm3d"
    )
    namespace = f"/{observer.namespace}"
    check_topics_and_services(observer, "asm3d", [namespace])
    check_parameters(observer, "asm3d", namespace)
    check_rviz_view(observer, "asm3d", namespace)
