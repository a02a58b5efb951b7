"""Fail a run for a failed table, without holding back what is below the step's other tables.

Dagster starts nothing below a step that failed. So if other steps wait for its good tables, a step
succeeds with no output for the failed ones, and hands its message to a reporting step that fails.
"""

from collections.abc import Sequence

import dagster as dg

from seg_assets.orchestration import dagster_internals, graph_internals

_MESSAGE = "message"


def fail(
    context: dg.AssetExecutionContext, message: str, loaded: Sequence[dg.AssetKey]
) -> dg.Output[None]:
    """Raise the failure, or return the output that has the reporting step raise it."""
    if not (graph_internals.will_report(context) and graph_internals.is_awaited(context, loaded)):
        raise dg.Failure(message) from None
    dagster_internals.retry_failed_assets(context)
    return dg.Output(None, graph_internals.FAILURES, metadata={_MESSAGE: message})


def report_failures(context: dg.OpExecutionContext) -> None:
    """Fail the run if a table failed. What is below the other tables still runs."""
    entries = graph_internals.failures_metadata(context)
    raise dg.Failure(
        entries[_MESSAGE]
        if entries
        else "This step only reports tables that failed in the earlier run. To load them, "
        're-execute that run "From asset failure".',
        allow_retries=False,
    )
