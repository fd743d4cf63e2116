"""Stop signals and exit statuses of the node processes."""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from bio_vision.cameras.address import hide_passwords
from bio_vision.core.errors import InputError
from bio_vision.core.printable import escape_unprintable
from bio_vision.nodes.launch.plan import EXIT_BAD_INPUT

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
EXIT_CRASHED = 1
EXIT_TERMINATED = 128 + signal.SIGTERM
"""The exit status after SIGTERM. It is not 0, so the supervisor restarts the node."""


class StopSignalHandler:
    """Defers a stop signal until the running callback ends, so no stage is left half updated."""

    def __init__(self) -> None:
        self.signal_number = 0
        """The signal received, or 0."""
        self.can_interrupt: Callable[[], bool] = lambda: True
        """Whether a signal may raise KeyboardInterrupt immediately, as during startup."""
        for number in STOP_SIGNALS:
            is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not is_under_nohup:
                signal.signal(number, self._on_signal)

    def ignore_signals(self) -> None:
        """The terminal and the supervisor both signal. The second must not interrupt a save."""
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def _on_signal(self, number: int, _: object) -> None:
        self.signal_number = number
        self.ignore_signals()
        if self.can_interrupt():
            raise KeyboardInterrupt


def run_and_exit(program: str, function: Callable[[], int]) -> NoReturn:
    """Exits with the status that `function` returns. It must have saved all state by then.

    A normal interpreter exit would join the threads of the detector, a download or a stalled
    camera, and then finalize the modules.
    """
    status = EXIT_CRASHED
    with suppress(OSError):  # After SIGHUP, writing to the closed terminal fails.
        try:
            status = function()
        except InputError as error:
            status = EXIT_BAD_INPUT
            lines = hide_passwords(str(error)).splitlines()
            print(f"{program}:", *map(escape_unprintable, lines), file=sys.stderr)
        except Exception:
            traceback.print_exc()
        sys.stdout.flush()
    os._exit(status)
