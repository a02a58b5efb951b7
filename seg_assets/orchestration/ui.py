"""Serve Dagster's UI and daemon for one project, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from filelock import FileLock, Timeout

from seg_assets.commands.listing import listed
from seg_assets.config.expansion import with_stored_listings
from seg_assets.config.loader import load_project
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.orchestration import dagster_internals
from seg_assets.orchestration.assembly import assemble
from seg_assets.orchestration.databases import reload_advice
from seg_assets.orchestration.home import prepare_home

HOST = "127.0.0.1"
_WATCH_SECONDS = 5


def serve(config: Path, port: int) -> int:
    """Run `dagster dev` until a signal comes. Returns 0 then, and not 0 if it ended by itself."""
    project = load_project(config)
    if unlisted := [name for name in project.databases if name not in project.found.listings]:
        project = listed(project, unlisted, store=True)
    # A mistake in the definitions is then reported here, and not only in Dagster's log.
    assemble(project)
    _check_free(port)
    home = prepare_home(project.folder)
    environment = {
        **project.environment,
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "SEG_ASSETS_CONFIG": str(config.resolve()),
    }
    # `dagster dev` advises `dg dev`, which is of no use here.
    command = [sys.executable, "-W", dagster_internals.DEV_WARNING_FILTER, "-m", "dagster", "dev"]
    command += ["--host", HOST, "--port", str(port), "--workspace", str(home / "workspace.yaml")]
    with _sole_daemon(home):
        # In its own session, Dagster gets Ctrl-C only from us. A second one aborts its shutdown.
        dagster = subprocess.Popen(
            command,
            cwd=project.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        with _reloading(project, port):
            return _wait(dagster)


def _wait(dagster: subprocess.Popen[bytes]) -> int:
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            dagster.send_signal(signal.SIGINT)

    # `nohup` and a shell's background jobs ignore these two on purpose.
    not_ignored = [
        n for n in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN
    ]
    old_handlers = {
        number: signal.signal(number, stop) for number in (signal.SIGTERM, *not_ignored)
    }
    try:
        status = dagster.wait()
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
    # `dagster dev` ends with 0 when its webserver or daemon has died.
    return 0 if stopping else status or 1


@contextmanager
def _reloading(project: Project, port: int) -> Iterator[None]:
    """Meanwhile, reload the code location whenever the project's databases gain or lose tables."""
    done = threading.Event()

    def watch(loaded: Project) -> None:
        while loaded.databases and not done.wait(_WATCH_SECONDS):
            with suppress(SegAssetsError, OSError):  # the sensor still asks for it
                current = with_stored_listings(loaded)
                # A reload would also apply an edit, which is for the user to decide.
                if reload_advice(loaded, current) and not loaded.files.edited():
                    _reload(port)
                    loaded = current

    threading.Thread(target=watch, args=[project], daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _reload(port: int) -> None:
    with closing(HTTPConnection(HOST, port, timeout=600)) as server:
        body = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
        server.request("POST", "/graphql", body, {"Content-Type": "application/json"})
        server.getresponse().read()


@contextmanager
def _sole_daemon(home: Path) -> Iterator[None]:
    """Lock the instance, since two daemons on it would launch each scheduled run twice."""
    try:
        lock = FileLock(home / "ui.lock").acquire(blocking=False)
    except Timeout:
        raise ConfigError(
            f"`seg-assets ui` is running already for {home.parent}. Use that one, or stop it."
        ) from None
    with lock:
        yield


def _check_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise ConfigError(
            f"cannot serve on port {port}: {os.strerror(error.errno or 0)}. "
            "Choose another with --port."
        ) from None
