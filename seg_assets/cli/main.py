"""The entry point: pick a command, and turn however it ends into a message and an exit status."""

import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from seg_assets.cli import process
from seg_assets.cli.changes import changes
from seg_assets.cli.clean import clean
from seg_assets.cli.demo import demo
from seg_assets.cli.drop import drop
from seg_assets.cli.export import export
from seg_assets.cli.init import init
from seg_assets.cli.log import log
from seg_assets.cli.options import shared_config_option
from seg_assets.cli.plan import plan
from seg_assets.cli.query import query
from seg_assets.cli.restore import restore
from seg_assets.cli.result import FAILED, MISUSED, CommandResult
from seg_assets.cli.run import run
from seg_assets.cli.schema import schema
from seg_assets.cli.status import status
from seg_assets.cli.text import note
from seg_assets.cli.ui import ui
from seg_assets.cli.upkeep import remove, rename
from seg_assets.cli.verify import verify
from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.core.secrets import redact


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the commands in the order in which a new user needs them."""
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        demo,
        init,
        schema,
        ui,
        plan,
        run,
        status,
        query,
        export,
        verify,
        log,
        changes,
        restore,
        drop,
        rename,
        remove,
        clean,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 a run or check failed, 2 bad usage or configuration.",
)
@shared_config_option
@click.version_option(package_name="seg-assets", message="seg-assets %(version)s")
def commands() -> None:
    """Load large tables in segments, and merge them into one Delta table."""


def main() -> NoReturn:
    process.prepare()
    try:
        exit_status = execute(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        process.discard_output()
        exit_status = 128 + signal.SIGPIPE
    sys.exit(exit_status)


def execute(arguments: Sequence[str]) -> int:
    """Run one command line, and give its exit status."""
    result = CommandResult()
    try:
        # Not `commands.main`, which would handle interrupts and closed pipes in its own way.
        with commands.make_context("seg-assets", list(arguments), obj=result) as context:
            commands.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return MISUSED
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        result.fail(*_report(error))
    # The command line itself may be what is wrong, so the parsed options may not exist.
    if "--json" in arguments:
        print(result.to_json())
    return result.status


def _report(error: BaseException) -> tuple[int, str]:
    """Print the error that ended a command, and return the exit status and the message."""
    # A driver that is interrupted may raise an error of its own in place of ours.
    if stop := process.stopped_by(error):
        note(message := f"Stopped by {stop.name}.")
        return 128 + stop, message
    if isinstance(error, click.UsageError):
        path = error.ctx.command_path if error.ctx else "seg-assets"
        exit_status, message = MISUSED, f"{error.format_message()}\nSee `{path} --help`."
    elif isinstance(error, SegAssetsError | OSError):
        exit_status, message = MISUSED if isinstance(error, ConfigError) else FAILED, str(error)
    else:
        note(redact("".join(traceback.format_exception(error))))
        exit_status, message = FAILED, f"unexpected {type(error).__name__}: {error}"
    message = redact(message)
    note(f"Error: {message}")
    return exit_status, message
