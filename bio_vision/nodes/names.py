"""Namespaces, frame names and launch arguments.

Only the standard library may be imported: the Python of `ros2 launch` may lack our dependencies.
"""

DEFAULT_NAMESPACE = "bio_vision"
NOT_FOUND = "not found"
"""The `class_id` of a search that finds no class."""
LAUNCH_ARGUMENTS = {
    "composed": ("true", "Run all nodes in one process. With false, one process per node."),
    "namespace": (
        DEFAULT_NAMESPACE,
        "The namespace of the nodes and their topics. For several cameras, a comma-separated list.",
    ),
    "config": ("", "A YAML file of settings. Arguments override it."),
    "rviz": ("false", "Open RViz too."),
    "web": ("false", "Serve the web page too, by default on http://127.0.0.1:8420."),
    "without": ("", "Comma-separated nodes to omit, so that others can replace them."),
    "only": ("", "Comma-separated nodes to run, when the rest run on another host."),
}
"""The default and description of each launch argument. Any other argument is a setting."""
LISTED_SETTINGS = {
    "vap": {
        "source": ("sim", "sim, gazebo, a file, a device, a stream's address, or topic:/name."),
        "detector": ("facebook/detr-resnet-50", "A YOLO export, a hub id, or topic:/name."),
        "gaze": ("false", "Move the mount to follow. True in a launch without arguments."),
        "task": ("", "Comma-separated classes of interest. person in a launch without arguments."),
        "mount": ("", "virtual, joints, an onvif:// or visca:// address, or /dev/videoN."),
        "memory": ("", "A directory, or none. By default one for each namespace and source."),
    },
    "asm3d": {},
}
"""For each graph, the settings that a launcher's help lists, in the form of LAUNCH_ARGUMENTS."""


def split_names(text: str) -> list[str]:
    """Splits a comma-separated list, dropping empty items."""
    return [name.strip() for name in text.split(",") if name.strip()]


def is_simulated_source(source: str) -> bool:
    """Whether `source` is a simulator, which provides its own mount."""
    return source.partition(":")[0] in ("sim", "gazebo")


def add_namespace_prefix(namespace: str, name: str) -> str:
    """Prefixes a frame or joint name with `namespace`, since ROS does not namespace them."""
    return f"{namespace.strip('/').replace('/', '_') or DEFAULT_NAMESPACE}_{name}"
