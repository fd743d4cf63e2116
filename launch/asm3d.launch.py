"""The ASM-3D search, against the cube simulator. Any setting is an argument: see docs/asm3d.md."""

from bio_vision.nodes.launch.plan import build_launch_description


def generate_launch_description():
    return build_launch_description("asm3d")
