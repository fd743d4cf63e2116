import re
from pathlib import Path

from bio_vision.sim import cutouts
from bio_vision.sim.gazebo.yard import write_yard
from bio_vision.sim.pan_tilt.backdrop import render_backdrop

CREDITS_PAGE = Path(__file__).parents[2] / "docs/cameras.md"


def test_each_photo_that_the_simulators_read_has_a_credit_and_terms(tmp_path, monkeypatch):
    read_names, read_photo = set(), cutouts.read_photo
    monkeypatch.setattr(
        cutouts, "read_photo", lambda path: read_names.add(path.name) or read_photo(path)
    )
    cutouts.load_cutout.cache_clear()
    render_backdrop.cache_clear()
    render_backdrop()
    write_yard(tmp_path)
    rows = re.findall(
        r"`(\w+\.(?:png|jpg))` \| [^|]+ \| [^|]+ \| [^|]+ \|", CREDITS_PAGE.read_text()
    )
    assert read_names == set(rows)
