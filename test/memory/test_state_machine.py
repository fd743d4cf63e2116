"""Random sequences of saves, rollbacks and restarts, checked against a stack as the model."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from bio_vision.core.errors import InputError
from bio_vision.memory.contents import Contents
from bio_vision.memory.examples import Example
from bio_vision.memory.report import read_current_contents
from bio_vision.memory.store import Memory

ROWS = st.lists(
    st.tuples(st.integers(0, 5), st.text(), st.booleans(), st.booleans(), st.floats(0.01, 100)),
    min_size=1,
    max_size=3,
)


class MemoryStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temp_directory = tempfile.TemporaryDirectory()
        self.memory = Memory(Path(self.temp_directory.name))
        self.stack, self.is_in_run = [[]], False

    @rule(rows=ROWS, event=st.sampled_from(["run", "teach", "forget"]))
    def save(self, rows, event):
        examples = [Example(np.full((96, 96, 3), shade, np.uint8), *rest) for shade, *rest in rows]
        self.memory.save(Contents(tuple(examples)), event)
        if self.is_in_run and event == "run":
            self.stack.pop()
        self.stack.append(rows)
        self.is_in_run = event == "run"

    @rule()
    def rollback(self):
        if len(self.stack) == 1:
            with pytest.raises(InputError, match="nothing to roll back"):
                self.memory.rollback()
        else:
            self.memory.rollback()
            self.stack.pop()
            self.is_in_run = False

    @rule()
    def restart(self):
        self.memory.close()
        self.memory, self.is_in_run = Memory(self.memory.directory), False

    @invariant()
    def check_contents_match_stack(self):
        examples = read_current_contents(self.memory.directory).examples
        rows = [
            (
                example.crop.mean(),
                example.label,
                example.is_held_out,
                example.is_user_labeled,
                example.aspect,
            )
            for example in examples
        ]
        assert rows == self.stack[-1]

    def teardown(self):
        self.memory.close()
        self.temp_directory.cleanup()


TestMemoryStateMachine = MemoryStateMachine.TestCase
TestMemoryStateMachine.settings = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    stateful_step_count=20,
    suppress_health_check=list(HealthCheck),
)
