"""The nodes of each graph, and the executables that run them.

Only the standard library may be imported: `setup.py` and `ros2 launch` read this module without our
dependencies.
"""

from typing import NamedTuple


class Graph(NamedTuple):
    settings: str
    """The SettingGroup that holds every setting of the graph, as `module:Class`."""
    nodes: dict[str, str]
    """Each node's name, which is unique across graphs, and its GraphNode as `module:Class`."""


GRAPHS = {
    "vap": Graph(
        settings="bio_vision.nodes.settings:VapSettings",
        nodes={
            "camera": "bio_vision.nodes.camera.camera_node:CameraNode",
            "attention": "bio_vision.nodes.vap.attention_node:AttentionNode",
            "classifier": "bio_vision.nodes.vap.classifier_node:ClassifierNode",
            "context": "bio_vision.nodes.vap.context_node:ContextNode",
            "itc": "bio_vision.nodes.vap.itc_node:ItcNode",
            "tracker": "bio_vision.nodes.vap.tracker_node:TrackerNode",
            "learner": "bio_vision.nodes.vap.learner_node:LearnerNode",
            "gaze": "bio_vision.nodes.vap.gaze_node:GazeNode",
            "depth": "bio_vision.nodes.vap.depth_node:DepthNode",
            "web": "bio_vision.nodes.web.web_node:WebNode",
        },
    ),
    "asm3d": Graph(
        settings="bio_vision.nodes.asm3d.settings:Asm3dSettings",
        nodes={
            "cube_simulator": "bio_vision.nodes.asm3d.cube_simulator_node:CubeSimulatorNode",
            "active_camera": "bio_vision.nodes.asm3d.active_camera_node:ActiveCameraNode",
            "search_web": "bio_vision.nodes.web.search_web_node:SearchWebNode",
        },
    ),
}
WEB_NODES = ("web", "search_web")
"""These open a port, so they run only on request."""


class Executable(NamedTuple):
    graph: str
    nodes: tuple[str, ...]


def get_executables(graph: str, is_composed: bool) -> dict[str, Executable]:
    """Returns the executables that together run `graph`, keyed by their `ros2 run` names."""
    nodes = tuple(GRAPHS[graph].nodes)
    if is_composed:
        return {f"{graph}_graph": Executable(graph, nodes)}
    return {f"{node}_node": Executable(graph, (node,)) for node in nodes}


EXECUTABLES = {
    name: executable
    for graph in GRAPHS
    for is_composed in (True, False)
    for name, executable in get_executables(graph, is_composed).items()
}
