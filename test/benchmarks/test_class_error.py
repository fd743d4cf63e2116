import numpy as np

from benchmarks.learning.class_error import STEPS, format_table


def test_class_error_counts_missed_people_and_false_people():
    is_person = np.repeat([1, 0], 4)
    is_predicted = np.array([1, 1, 1, 0, 1, 1, 0, 0])
    rows = np.column_stack([np.zeros(8), is_person, *[is_predicted] * 2 * len(STEPS)])
    assert "| 37.5% (25.0%, 50.0%) /" in format_table({("weak", "clip"): rows})
