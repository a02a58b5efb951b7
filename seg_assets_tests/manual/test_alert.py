"""The recipe for an alert posts the cause of a failed run to a webhook, and no secret."""

import dagster as dg
import pytest

from seg_assets_tests.http.api import Answer, Api
from seg_assets_tests.manual.pages import blocks

RECIPE = blocks("python")["recipes#an-alert-when-a-load-fails"]
TOKEN = "value-of-FR_TOKEN"


@pytest.fixture
def alert_of(sandbox, monkeypatch):
    """Runs these assets and gives the failed steps and the alert. The API of `ads` refuses."""
    with Api.running() as api, Api.running() as webhook:
        api.answer = lambda asked: Answer({"error": f"{asked.token} has expired"}, status=403)
        webhook.answer = lambda _: {}
        monkeypatch.setenv("ALERT_WEBHOOK_URL", webhook.url)
        sandbox.write(
            connections={
                "api": {"url": api.url, "token": "${FR_TOKEN}"},
                "erp": {"url": "${ERP_URL}"},
            },
            tables={
                "ads": {"source": {"connection": "api", "endpoint": "/ads"}},
                "stores": {"source": {"connection": "erp", "table": "stores"}},
                "gone": {"source": {"connection": "erp", "table": "no_such_table"}},
            },
        )
        exec(RECIPE, names := {})

        def run(*selection):
            instance = dg.DagsterInstance.ephemeral()
            assets = [*names["defs"].assets, below_stores, careless]
            result = dg.materialize(
                assets, selection=selection, instance=instance, raise_on_error=False
            )
            context = dg.build_run_status_sensor_context(
                "alert", result.get_run_failure_event(), instance, result.dagster_run
            )
            names["defs"].resolve_sensor_def("alert")(context.for_run_failure())
            [posted] = webhook.asked
            assert posted.method == "POST" and result.run_id in posted.json["text"]
            steps = [event.step_key for event in result.get_step_failure_events()]
            return steps, posted.json["text"]

        yield run


@dg.asset(deps=["stores"])
def below_stores(): ...


@dg.asset
def careless():
    raise ValueError(f"{TOKEN} has expired")


@pytest.mark.parametrize(
    ("below", "step"), [([], "load"), (["below_stores"], "report_failures")], ids=["load", "report"]
)
def test_the_alert_has_the_cause_whichever_step_fails(alert_of, below, step):
    [failed], text = alert_of("gone", "stores", *below)

    assert failed.endswith(f".{step}")
    assert text.count("gone: ") == 1 and "no_such_table" in text and "Traceback" not in text


def test_the_alert_has_each_failure_and_no_secret(alert_of):
    _, text = alert_of("ads", "careless")

    assert "403" in text and "has expired" in text and "The step careless failed." in text
    assert "***" in text and TOKEN not in text
