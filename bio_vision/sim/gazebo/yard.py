"""A Gazebo world with pillars and figures at many depths. `FIGURES` is also its ground truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.sim.cutouts import load_cutout, load_package_photo
from bio_vision.sim.gazebo.terrace import write_figure_textures

type Block = tuple[float, float, float, float, float]
"""A box's center x and y, then its size along x, y and z."""


class Figure(NamedTuple):
    """A flat cutout that faces -x. Lengths are in meters, and `speed_y` in m/s."""

    name: str
    x: float
    y: float
    height: float
    bottom_z: float = 0.0
    """The height of its bottom edge. A stationary figure above 0 stands on a block."""
    speed_y: float = 0.0

    @property
    def width(self) -> float:
        row_count, column_count = load_cutout(self.name).pixels.shape[:2]
        return self.height * column_count / row_count

    def compute_corners(self, stamp: float) -> Array:
        """Return the (4, 3) world coordinates of the corners at time `stamp`."""
        center_y = self.y + self.speed_y * stamp
        ys = center_y - self.width / 2, center_y + self.width / 2
        zs = self.bottom_z, self.bottom_z + self.height
        return np.array([(self.x, y, z) for y in ys for z in zs])


FIGURES = (
    Figure("motorcycle", 6.0, 1.7, 1.1),
    Figure("cat", 4.5, -1.3, 0.55, bottom_z=0.5),
    Figure("admiral", 8.0, -2.0, 1.1, bottom_z=0.7),
    Figure("astronaut", 10.5, 2.5, 1.2, bottom_z=0.6, speed_y=-0.4),
    Figure("cat", 7.0, 4.6, 0.7, bottom_z=0.4),
    Figure("motorcycle", 5.5, -4.6, 1.1),
)
PILLARS = ((2.2, 1.3), (2.6, -2.6), (3.4, 3.2), (5.2, 0.8), (6.6, -1.0), (9.0, 1.4), (9.2, -3.6))
BLOCKS = (
    *((x, y, 0.35, 0.35, 2.6) for x, y in PILLARS),
    (3.2, -0.9, 0.5, 0.5, 0.4),
    (7.6, 0.9, 0.6, 0.6, 0.6),
    (10.2, 0.0, 0.3, 16.0, 0.6),
    *(
        (figure.x + 0.2, figure.y, 0.5, figure.width, figure.bottom_z)
        for figure in FIGURES
        if figure.bottom_z and not figure.speed_y
    ),
)
WALLS = ((14, 0, 0.2, 18, 4), (6, 9, 16, 0.2, 4), (6, -9, 16, 0.2, 4))

WORLD_SDF = """<sdf version="1.9"><world name="yard">
<physics type="ignored">
  <max_step_size>0.01</max_step_size><real_time_factor>0</real_time_factor>
</physics>
<plugin filename="gz-sim-physics-system" name="gz::sim::systems::Physics"/>
<plugin filename="gz-sim-sensors-system" name="gz::sim::systems::Sensors">
  <render_engine>ogre2</render_engine>
</plugin>
<plugin filename="gz-sim-user-commands-system" name="gz::sim::systems::UserCommands"/>
<scene><ambient>1 1 1</ambient><background>0.6 0.75 0.9</background><shadows>false</shadows></scene>
<light name="sun" type="directional">
  <diffuse>0.8 0.8 0.8</diffuse><direction>0.9 0.1 -0.4</direction>
</light>
<include><uri>model://rover</uri></include>
{}
</world></sdf>"""
MODEL_SDF = """<model name="object_{index}"><pose>{x} {y} {z} 0 0 0</pose>
<link name="link"><visual name="visual"><geometry>{geometry}</geometry>
  <material><diffuse>1 1 1</diffuse><pbr><metal>
    <albedo_map>model://made/{texture}.png</albedo_map>
    <metalness>0</metalness><roughness>1</roughness>
  </metal></pbr></material>
</visual></link>{motion}</model>"""
MOVING_SDF = """<joint name="walk" type="prismatic">
  <parent>world</parent><child>link</child><axis><xyz>0 1 0</xyz></axis>
</joint>
<plugin filename="gz-sim-joint-controller-system" name="gz::sim::systems::JointController">
  <joint_name>walk</joint_name><initial_velocity>{}</initial_velocity>
</plugin>"""
STATIC_SDF = "<static>true</static>"
CUTOUT_SDF = "<mesh><uri>model://figure/card.obj</uri><scale>1 {} {}</scale></mesh>"


def write_yard(
    asset_directory: Path, figures: Sequence[Figure] = FIGURES, blocks: Sequence[Block] = BLOCKS
) -> Path:
    """Write the textures and the world to Gazebo's `asset_directory`. Return the world's path.

    The figures are the models `object_0`, `object_1` and so on.
    """
    write_figure_textures(asset_directory)
    brick, gravel = (
        load_package_photo("skimage", f"data/{name}.png") for name in ("brick", "gravel")
    )
    textures = {
        "block": brick * (0.7, 0.85, 1.2),
        "wall": np.tile(gravel[::2, ::2], (1, 4, 1)) * (0.9, 1.1, 1.0),
        "floor": np.tile(cv2.pyrDown(gravel), (6, 6, 1)),
    }
    for name, pixels in textures.items():
        cv2.imwrite(str(asset_directory / f"{name}.png"), pixels.clip(0, 255).astype(np.uint8))
    boxes_by_texture = {"block": blocks, "wall": WALLS, "floor": [(6, 0, 18, 18, 0.002)]}
    objects = []
    for figure in figures:
        motion = MOVING_SDF.format(figure.speed_y) if figure.speed_y else STATIC_SDF
        geometry = CUTOUT_SDF.format(figure.width, figure.height)
        objects.append((figure.x, figure.y, figure.bottom_z, geometry, figure.name, motion))
    for texture, boxes in boxes_by_texture.items():
        for x, y, size_x, size_y, size_z in boxes:
            geometry = f"<box><size>{size_x} {size_y} {size_z}</size></box>"
            objects.append((x, y, size_z / 2, geometry, texture, STATIC_SDF))
    models = (
        MODEL_SDF.format(
            index=index, x=x, y=y, z=z, geometry=geometry, texture=texture, motion=motion
        )
        for index, (x, y, z, geometry, texture, motion) in enumerate(objects)
    )
    (asset_directory / "yard.sdf").write_text(WORLD_SDF.format("\n".join(models)))
    return asset_directory / "yard.sdf"
