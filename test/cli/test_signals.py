import subprocess
import sys

PRELUDE = """
from signal import SIG_DFL, SIG_IGN, SIGHUP, raise_signal, signal
from bio_vision.cli.signals import terminate_as_interrupt, defer_signals
"""


def run_python(code):
    return subprocess.check_output([sys.executable, "-c", PRELUDE + code], text=True).split()


def test_hangup_waits_for_the_frame_and_a_second_one_does_not_abort_the_save():
    code = """
signal(SIGHUP, SIG_DFL)
with terminate_as_interrupt():
    try:
        with defer_signals():
            raise_signal(SIGHUP)
            print("frame")
    except KeyboardInterrupt:
        raise_signal(SIGHUP)
        print("save")
"""
    assert run_python(code) == ["frame", "save"]


def test_hangup_stays_ignored_under_nohup():
    code = """
signal(SIGHUP, SIG_IGN)
with terminate_as_interrupt():
    raise_signal(SIGHUP)
    print("running")
"""
    assert run_python(code) == ["running"]
