"""The retention policy for generations, and the resolution of a rollback's target."""

import re
import sys
from dataclasses import dataclass
from datetime import UTC, datetime

from bio_vision.core.errors import InputError
from bio_vision.memory.storage import Event, Generation

HOUR_S, DAY_S = 3600, 24 * 3600
RECENT_GENERATION_COUNT = 10
UNDO_DEPTH = 10
RETAINED_COUNT_BY_PERIOD_S = {HOUR_S: 24, DAY_S: 14, 7 * DAY_S: 8}
"""The last generation is retained for this many hours, days and weeks that have one."""
SECONDS_BY_UNIT = {"m": 60, "h": HOUR_S, "d": DAY_S}


@dataclass(frozen=True)
class HistoryEntry:
    """A generation without its list of examples, since a learner holds dozens of these."""

    time: datetime
    event: Event
    parent_generation: int
    example_count: int
    is_empty: bool
    digests: tuple[str, ...]

    @classmethod
    def from_generation(cls, generation: Generation) -> "HistoryEntry":
        is_empty = not (generation.examples or generation.classes or generation.texts)
        digests = tuple(map(sys.intern, generation.digests))
        return cls(
            generation.time,
            generation.event,
            generation.parent_generation,
            len(generation.examples),
            is_empty,
            digests,
        )


type History = dict[int, HistoryEntry]
"""By number, oldest first."""


def select_retained_generations(history: History) -> set[int]:
    """Retain recent generations densely and old ones sparsely: a fault may be noticed late."""
    numbers = list(history)
    retained = set(numbers[-RECENT_GENERATION_COUNT:])
    for period_s, count in RETAINED_COUNT_BY_PERIOD_S.items():
        last_by_period = {
            history[number].time.timestamp() // period_s: number for number in numbers
        }
        retained.update(sorted(last_by_period.values())[-count:])
    number = numbers[-1]
    for _ in range(UNDO_DEPTH):
        number = history[number].parent_generation if number in history else 0
        retained.add(number)
    return retained & set(numbers)


def find_rollback_candidates(history: History, current: int, to: str | None) -> list[int]:
    """Generation numbers to try, best first. `to` is a number, or an age such as 2h."""
    if to is None:
        if not current or (current in history and _is_initial_state(history[current])):
            raise InputError("there is nothing to roll back")
        limit = history[current].parent_generation if current in history else current
        return [number for number in reversed(history) if number <= limit] if limit else [0]
    if re.fullmatch("[0-9]+", to):
        if int(to) and int(to) not in history:
            available = ", ".join(map(str, history)) or "none"
            raise InputError(f"there is no intact generation {to}; available: {available}")
        return [int(to)]
    if not (age := re.fullmatch(r"([0-9]+\.?[0-9]*)([mhd])", to)):
        raise InputError(f"{to!r} is neither a generation's number nor an age such as 30m, 2h, 3d")
    cutoff_s = datetime.now(UTC).timestamp() - float(age[1]) * SECONDS_BY_UNIT[age[2]]
    return [number for number in reversed(history) if history[number].time.timestamp() <= cutoff_s]


def _is_initial_state(entry: HistoryEntry) -> bool:
    return entry.is_empty and not entry.parent_generation
