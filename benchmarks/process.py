"""Run one command as a whole process, and measure it. Linux only.

The peak is the largest resident size of any one process in the command's tree. The kernel starts
that count at the size of this process, so the harness imports nothing heavy.
"""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
NO_TELEMETRY = {"DAGSTER_DISABLE_TELEMETRY": "1", "RUNTIME__DLTHUB_TELEMETRY": "false"}


class CaseError(Exception):
    """A command failed, or wrote the wrong rows."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    megabytes: float
    stdout: str = ""
    bytes: float = 0
    """What the server sent, where a case counts that."""
    files: float = 0
    """The files that the table has afterwards, where a case counts them."""


def timed(folder: Path, *command: object) -> Sample:
    """Run `command` in `folder`, which also holds the state that Dagster and dlt keep."""
    # Adopt orphans, so that a worker counts even if its parent never waits for it.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    homes = {"DAGSTER_HOME": str(folder), "DLT_DATA_DIR": str(folder / "dlt")}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=os.environ | NO_TELEMETRY | homes,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=0,
        )
        kilobytes = _wait_for_group(process)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise CaseError(f"exit status {process.returncode}\n{stderr.read()[-3000:]}")
        return Sample(seconds, kilobytes / 1024, stdout.read())


def _wait_for_group(leader: "subprocess.Popen[bytes]") -> int:
    """Wait for the leader and all it left behind, and return their largest peak in kB."""
    peak = 0
    try:
        while True:
            pid, status, usage = os.wait4(-leader.pid, 0)
            peak = max(peak, usage.ru_maxrss)
            if pid == leader.pid:
                leader.returncode = os.waitstatus_to_exitcode(status)
    except ChildProcessError:
        return peak
    except KeyboardInterrupt:
        os.killpg(leader.pid, signal.SIGKILL)
        raise
