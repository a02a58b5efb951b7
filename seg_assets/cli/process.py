"""Settings of the whole process: signals, output streams, and keeping pandas out."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from types import FrameType

from seg_assets.core.imports import keep_pandas_out

_received: list[signal.Signals] = []


def prepare() -> None:
    """Set up the process for running a command."""
    keep_pandas_out()
    # The collector would scan every imported object again and again, and once more at exit.
    gc.set_threshold(50_000, 20)
    atexit.register(gc.freeze)
    for number in (signal.SIGINT, signal.SIGTERM):
        # A shell has its background jobs ignore Ctrl-C.
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    sys.unraisablehook = _unraisable
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def stopped_by(error: BaseException) -> signal.Signals | None:
    """The signal that has stopped the command, if one has."""
    if _received:
        return _received[0]
    return signal.SIGINT if isinstance(error, KeyboardInterrupt) else None


def discard_output() -> None:
    """Redirect both streams to nowhere, or Python's flush at exit reports the closed pipe."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(nowhere, stream.fileno())


def _stop(number: int, frame: FrameType | None) -> None:
    _received.append(signal.Signals(number))
    raise KeyboardInterrupt


def _unraisable(dropped: "sys.UnraisableHookArgs") -> None:
    """Send a signal again if it came during a finalizer, where Python drops its exception."""
    if dropped.exc_type is KeyboardInterrupt and _received:
        again = threading.Timer(0.05, os.kill, (os.getpid(), _received[0]))
        again.daemon = True
        again.start()
    else:
        sys.__unraisablehook__(dropped)
