import subprocess
import sys

PROGRAM = """
import signal, time
from seg_assets.cli import process

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

process.prepare()
try:
    Finalized()
    time.sleep(60)
except KeyboardInterrupt as error:
    print(process.stopped_by(error).name)
"""


def test_a_signal_in_a_finalizer_is_not_lost():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True
    )

    assert (done.stdout, done.stderr) == ("SIGTERM\n", "")
