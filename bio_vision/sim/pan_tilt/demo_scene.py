"""The scene of the source `sim:demo`, and the times at which `make demo` acts on it."""

from bio_vision.sim.pan_tilt import Actor

CROSSING_S, TEACHING_S, FOLLOWING_S, END_S = 6.0, 12.5, 18.0, 28.0
"""The start of each part after the first, and the end of the last."""

DEMO_ACTORS = (
    Actor(
        "admiral",
        [(0, -0.12), (4, -0.3), (7, -0.3), (11.5, 0.3), (19.5, 0.3), (27, 1.0)],
    ),
    Actor("astronaut", [(0, 0.25), (5, 0.0)]),
    Actor("cone", [(0, 0.42)]),
    Actor("cone", [(0, 1.2)]),
    Actor("motorcycle", [(0, 0.14), (1, 0.14), (5.5, -0.26)]),
)
"""One person walks behind the other, and later leads the camera to the second cone."""
