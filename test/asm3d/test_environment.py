import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env


@pytest.fixture
def env(data):
    with gymnasium.make(
        "bio_vision.asm3d.environment:CubeSearch-v0", split="test", data=data
    ) as environment:
        yield environment


def test_environment_passes_gymnasium_checks(env):
    check_env(env.unwrapped)


def test_correct_answer_is_rewarded_and_view_limit_truncates(env):
    _, info = env.reset(seed=1)
    while abs(info["bearing"][0]) > np.radians(6):
        *_, info = env.step([1 + int(np.sign(info["bearing"][0])), 10])
    assert env.step([1, info["label"]])[1:4] == (1, True, False)
    _, info = env.reset()
    assert env.step([1, (info["label"] + 1) % 10])[1:4] == (0, True, False)
    env.reset()
    assert [env.step([2, 10])[3] for _ in range(50)] == [False] * 49 + [True]
