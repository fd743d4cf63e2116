import codecs

import pytest

from bio_vision.core.errors import InputError
from bio_vision.settings import Settings, load_settings

FLAT_YAML = "lost_after_s: 2.5\nlearn: false\nmemory: mémoire\n"
ROS_YAML = """\
/**:
  ros__parameters:
    use_sim_time: true
    learn: false
/robot:
  tracker:
    ros__parameters:
      lost_after_s: 2.5
  learner:
    ros__parameters:
      learn: false
      memory: mémoire
"""
EXPECTED = Settings(lost_after_s=2.5, learn=False, memory="mémoire")


@pytest.fixture
def load_content(tmp_path):
    def load_content(content, **overrides):
        path = tmp_path / "settings.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(path, **overrides)

    return load_content


@pytest.mark.parametrize(
    "content",
    [
        FLAT_YAML,
        ROS_YAML,
        codecs.BOM_UTF8 + FLAT_YAML.replace("\n", "\r\n").encode(),
        ROS_YAML.encode("utf-16"),
    ],
    ids=["flat", "ros", "notepad", "powershell"],
)
def test_flat_and_ros_files_agree_in_any_text_encoding(load_content, content):
    assert load_content(content) == EXPECTED


def test_overrides_take_precedence_over_file_and_defaults(load_content):
    assert load_content(FLAT_YAML, learn=True) == Settings(lost_after_s=2.5, memory="mémoire")
    assert load_content("# nothing yet\n") == load_settings() == Settings()


@pytest.mark.parametrize("content", [FLAT_YAML, ROS_YAML])
def test_misspelled_setting_is_rejected_with_a_suggestion(load_content, content):
    with pytest.raises(InputError, match="'lost_afer_s'; the nearest is 'lost_after_s'"):
        load_content(content.replace("after", "afer"))


@pytest.mark.parametrize("content", [FLAT_YAML, ROS_YAML])
@pytest.mark.parametrize("literal", ["1", "1.0", "1e0", "'1'"])
def test_float_setting_accepts_any_numeric_literal(load_content, content, literal):
    assert repr(load_content(content.replace("2.5", literal)).lost_after_s) == "1.0"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("report_score: 50", "report_score is 50"),
        ("report_score: 0,5", "report_score is '0,5'"),
        ("report_score: .nan", "report_score is nan"),
        ("report_score:", "report_score is None"),
        ("device: gpu", "'cuda'"),
        ("report_score = 0.5", "name: value"),
        ("/**:\n\tros__parameters:", "line 2"),
        ("learn:\xa0true\ntask: car", "non-breaking spaces"),
        ("memory: 2026-13-01", "month"),
        (FLAT_YAML.encode("latin-1"), "not YAML"),
        ("ignore: 0,0,1,1\nlearn: true\n'ignore': ''", "repeats 'ignore' at lines 1 and 3"),
        (ROS_YAML + "      memory: other", "repeats 'memory' at lines 12 and 13"),
        (ROS_YAML + "/**:\n  ros__parameters: {}", "lines 1 and 13"),
        (ROS_YAML.replace("false", "true", 1), "learn two values"),
    ],
)
def test_invalid_file_gives_a_one_line_error_with_the_cause(load_content, content, cause):
    with pytest.raises(InputError, match=cause) as error_info:
        load_content(content)
    assert "\n" not in str(error_info.value)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: No such file"):
        load_settings(tmp_path / "absent.yaml")


def test_syntax_error_does_not_show_a_password(load_content):
    with pytest.raises(InputError, match="line 1") as error_info:
        load_content("source: rtsp://admin:hunter2: and-a-long-tail-that-hides-the-rest@camera/1")
    assert "hunter2" not in str(error_info.value)


def test_blank_value_is_an_empty_string_and_an_invalid_number(load_content):
    assert load_content("scene_model:\n").scene_model == ""
    with pytest.raises(InputError, match="lost_after_s"):
        load_content("lost_after_s:\n")


def test_key_may_override_a_merged_one(load_content):
    assert not load_content("/**:\n  <<: {learn: true}\n  learn: false").learn
