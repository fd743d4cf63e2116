"""The architecture and the hyperparameters of a training run."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import PositiveInt, model_validator

from bio_vision.asm3d.datasets import PAPER_STEPS_DEG, get_dataset_id, get_step_deg
from bio_vision.core.errors import InputError
from bio_vision.core.setting_field import SettingGroup, setting, validate_settings
from bio_vision.sim.cube.objects import SIDE_COUNT, Body


@dataclass(frozen=True)
class Task:
    """The data set, policy and object that a network is trained for. Each has its own weights."""

    dataset: str = "mnist"
    policy: str = "saccade"
    body: Body = field(default_factory=Body)

    def __post_init__(self) -> None:
        if self.policy == "paper" and self.body.faces > SIDE_COUNT:
            raise InputError(
                "the paper's policy cannot change elevation: faces 6 needs policy saccade"
            )

    @property
    def name(self) -> str:
        shape = [] if self.body.shape == "cube" else [self.body.shape]
        faces = [] if self.body.faces == SIDE_COUNT else [str(self.body.faces)]
        return "-".join([get_dataset_id(self.dataset), self.policy, *shape, *faces])


class Recipe(SettingGroup):
    """The field names are public (`--set NAME=VALUE`), and are stored in the weight files."""

    dataset: str = setting("mnist", "The data set of target images.")
    policy: Literal["paper", "saccade"] = setting("paper", "Three actions, or any direction.")
    shape: Literal["cube", "cylinder"] = setting("cube", "The object's shape.")
    faces: Literal[4, 6] = setting(4, "4 for the sides, 6 to add the top and bottom.")
    seed: int = setting(0, "Seeds the weights, the cubes and the exploration.", low=0)
    step_deg: float = setting(
        12.0, "Azimuth step of the paper's policy.", low=1, high=180, unit="degrees"
    )
    max_views: int = setting(50, "View limit of a search.", low=2, high=500)
    sight_deg: float = setting(
        45.0, "Maximum angle from the target's normal for a view to get its label.", low=10, high=80
    )

    what_maps: tuple[PositiveInt, PositiveInt, PositiveInt] = setting(
        (32, 64, 96), "Channels of the what pathway's convolutions."
    )
    what_size: int = setting(256, "Units in the what pathway's and the joint dense layer.", low=1)
    where_maps: tuple[PositiveInt, PositiveInt] = setting(
        (4, 8), "Channels of the where pathway's convolutions."
    )
    where_size: int = setting(128, "Units in the where pathway's dense layers.", low=1)
    memory: Literal["flip-flop", "gru"] = setting("flip-flop", "The type of the gated layers.")
    norm: Literal["batch", "lrn"] = setting("batch", "Batch or local response normalization.")
    adapt: bool = setting(True, "Normalize each glimpse's mean color and contrast.")
    odometry: bool = setting(
        True, "Input the offset from the start and the last step, not the absolute azimuth."
    )

    rounds: int = setting(5, "Checkpoints, and points on the plot, per stage.", low=1)
    weight_decay: float = setting(0.05, "Decoupled weight decay.", low=0)
    anneal: bool = setting(True, "Linear warm-up and cosine decay of the learning rate.")
    distortion: float = setting(1.0, "Strength of the affine augmentation.", low=0, high=3)
    lighting: float = setting(1.0, "Strength of the photometric augmentation.", low=0, high=2)
    slop_deg: float = setting(2.0, "Standard deviation of the pose noise.", low=0, high=5)
    slop_distance: float = setting(0.1, "Maximum relative distance noise.", low=0, high=0.15)
    bearing_weight: float = setting(1.0, "Weight of the loss on the target's bearing.", low=0)

    pretrain_updates: int = setting(4000, "Batches of pretraining.", low=0)
    pretrain_rate: float = setting(3e-3, "Learning rate of pretraining.", low=0)
    share_turns: bool = setting(False, "Tie the pretrained weights across 90-degree rotations.")
    pretrain_cubes: int = setting(48, "Cubes per batch of pretraining.", low=1)
    target_views: int = setting(2, "Target views sampled per cube, out of 11.", low=1, high=11)
    clutter_views: int = setting(1, "Clutter views sampled per cube, out of 29.", low=1, high=29)

    search_updates: int = setting(800, "Batches of Q-learning.", low=1)
    search_rate: float = setting(1.5e-3, "Learning rate of Q-learning.", low=0)
    cameras: int = setting(48, "Parallel searches in Q-learning.", low=1)
    unroll: int = setting(10, "Steps of each search per batch.", low=2)
    freeze: bool = setting(True, "Freeze the pretrained features during Q-learning.")
    discount: float = setting(0.9, "Gamma in equation 12.", low=0, high=1)
    trace: float = setting(0.7, "Lambda of Q(lambda); 0 is equation 12.", low=0, high=1)
    dueling: bool = setting(True, "Q is the state value plus the action's advantage.")
    gap: float = setting(0.6, "Action-gap coefficient of advantage learning.", low=0, high=0.95)
    td_weight: float = setting(10.0, "Weight of the TD loss.", low=0)
    imitation: float = setting(0.0, "Initial weight of the oracle imitation loss.", low=0)
    imitation_left: float = setting(0.1, "Its final weight, relative to that.", low=0, high=1)
    target_every: int = setting(20, "Batches between updates of the target network.", low=1)
    explore_decay: float = setting(0.995, "Epsilon's decay per batch, from 0.99.", low=0, high=1)
    explore_floor: float = setting(0.1, "Minimum epsilon.", low=0, high=1)
    reward_threshold: float = setting(0.99, "Lambda in equation 11.", low=0.3, high=0.9999)
    patience: int = setting(
        6, "Target views over which that threshold decays; 0 for no decay or early stop.", low=0
    )
    empty_share: float = setting(0.03, "Fraction of cubes without a target.", low=0, high=1)
    stop_threshold: float | None = setting(
        None, "A fixed threshold for the final weights; none to tune it.", low=0.3, high=0.9999
    )

    @model_validator(mode="after")
    def _check_rotation_groups(self) -> Self:
        if self.share_turns and any(size % 4 for size in (*self.what_maps, self.what_size)):
            raise ValueError("share_turns needs what_maps and what_size in multiples of 4")
        return self

    @property
    def uses_saccades(self) -> bool:
        return self.policy == "saccade"

    @property
    def body(self) -> Body:
        return Body(self.shape, self.faces)


SACCADE_OVERRIDES = {
    "max_views": 12,
    "search_updates": 600,
    "sight_deg": 55,
    "imitation": 10,
    "unroll": 8,
    "cameras": 64,
    "discount": 0.85,
    "gap": 0,
    "td_weight": 3,
    "explore_decay": 0.99,
    "patience": 3,
    "empty_share": 0.1,
}
SIX_FACE_OVERRIDES = {
    "max_views": 16,
    "share_turns": True,
    "distortion": 0.5,
    "pretrain_updates": 12000,
    "pretrain_rate": 5e-3,
    "search_updates": 500,
    "search_rate": 1e-3,
    "rounds": 10,
    "reward_threshold": 0.995,
    "patience": 4,
    "empty_share": 0.15,
}
PHOTO_OVERRIDES = {"distortion": 0.5}
PAPER_OVERRIDES = {
    "what_maps": (16, 32, 64),
    "what_size": 512,
    "where_maps": (16, 32),
    "where_size": 512,
    "norm": "lrn",
    "adapt": False,
    "odometry": False,
    "weight_decay": 0.1,
    "anneal": False,
    "distortion": 0,
    "lighting": 0,
    "slop_deg": 0,
    "slop_distance": 0,
    "bearing_weight": 0,
    "pretrain_rate": 1e-4,
    "pretrain_cubes": 6,
    "target_views": 11,
    "clutter_views": 11,
    "search_rate": 1e-4,
    "freeze": False,
    "discount": 0.43,
    "trace": 0,
    "dueling": False,
    "gap": 0,
    "td_weight": 1,
    "explore_decay": 0.999,
    "reward_threshold": 0.85,
    "patience": 0,
    "empty_share": 0,
}


def make_recipe(task: Task, overrides: dict[str, Any], *, paper: bool = False) -> Recipe:
    """Return the tuned recipe for `task`, or with `paper` the published one, with `overrides`.

    Raises:
        InputError: An override is unknown or invalid, or `paper` conflicts with the task's policy.
    """
    dataset, policy, body = task.dataset, task.policy, task.body
    if paper and policy != "paper":
        raise InputError("the paper's recipe requires --policy paper")
    for name in overrides:
        if name in ("dataset", "policy", "shape", "faces"):
            raise InputError(f"set {name} with --{name}, not with --set")
    values: dict[str, Any] = {"dataset": get_dataset_id(dataset), "step_deg": get_step_deg(dataset)}
    values |= {"policy": policy, "shape": body.shape, "faces": body.faces}
    values |= SACCADE_OVERRIDES if policy == "saccade" else {}
    values |= {} if dataset in PAPER_STEPS_DEG else PHOTO_OVERRIDES
    values |= SIX_FACE_OVERRIDES if body.faces > SIDE_COUNT else {}
    if paper:
        values |= PAPER_OVERRIDES | {"stop_threshold": 0.85 if dataset == "quickdraw" else 0.95}
    return validate_settings(Recipe, values | overrides)
