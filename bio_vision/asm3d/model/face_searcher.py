"""One search for the target on a face of a cube or cylinder, from camera images."""

from dataclasses import replace

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.model.glimpse import image_to_view
from bio_vision.asm3d.model.network import Network
from bio_vision.asm3d.model.race import Race
from bio_vision.asm3d.model.search import Search
from bio_vision.asm3d.searcher import Decision
from bio_vision.core.arrays import Array, Image
from bio_vision.sim.cube.orbit import clip_elevation


class FaceSearcher:
    """After it has found the target, a last move brings that face to the front."""

    def __init__(self, network: Network, race: Race, limits: JointLimits = NO_LIMITS) -> None:
        self._network, self._race, self._limits = network, race, limits
        self._search: Search | None = None
        self._decision: Decision | None = None

    def update(self, image: Image, pose_rad: Array) -> Decision:
        previous = self._decision
        if previous is not None and previous.is_found:
            return replace(previous, goal_rad=None)
        poses_rad = pose_rad[None]
        self._search = self._search or Search(self._network, self._race, poses_rad, self._limits)
        step = self._search.update(image_to_view(image, self._network.channels)[None], poses_rad)
        is_found = bool(step.is_found[0])
        goal_rad = clip_elevation(step.face_rad[0] if is_found else step.next_rad[0])
        self._decision = Decision(
            step.probabilities[0],
            previous.view_count + 1 if previous else 1,
            self._limits.project_pose(goal_rad) if is_found or not step.is_done[0] else None,
            is_found,
            step.face_rad[0] if is_found else None,
        )
        return self._decision
