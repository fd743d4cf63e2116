"""Signal handling for commands that write results."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM (`timeout`, systemd, docker) or SIGHUP (closed terminal).

    Only the first signal raises. A closing terminal sends two, and the second would abort the save.
    """
    is_stopping = False

    def interrupt_once(*_: object) -> None:
        nonlocal is_stopping
        if not is_stopping:
            is_stopping = True
            raise KeyboardInterrupt

    with _handle_signals(TERMINATION_SIGNALS, interrupt_once):
        yield


@contextmanager
def defer_signals() -> Iterator[None]:
    """Defer Ctrl-C and the termination signals until the block has ended."""
    received_signals: list[int] = []
    with _handle_signals(
        (signal.SIGINT, *TERMINATION_SIGNALS), lambda n, _: received_signals.append(n)
    ):
        yield
    if received_signals:
        signal.raise_signal(received_signals[0])


@contextmanager
def _handle_signals(
    signal_numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    """Signals that are ignored, as under `nohup`, stay ignored."""
    with ExitStack() as stack:
        for number in signal_numbers:
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
