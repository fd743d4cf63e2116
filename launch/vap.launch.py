"""The seven VAP nodes. Any setting is an argument too: see docs/settings.md."""

from bio_vision.nodes.launch.plan import build_launch_description


def generate_launch_description():
    return build_launch_description("vap")
