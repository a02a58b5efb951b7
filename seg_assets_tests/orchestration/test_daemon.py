"""One real daemon follows S3, SFTP, an API's accounts and Kafka, and sends the manual's alert."""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import dagster as dg
import pytest

from seg_assets.commands.status import status
from seg_assets.orchestration.home import prepare_home
from seg_assets_tests.browser.conftest import until
from seg_assets_tests.file_servers import BUCKET, s3_server, sftp_server
from seg_assets_tests.http.api import Api
from seg_assets_tests.kafka.cluster import Cluster
from seg_assets_tests.manual.pages import blocks
from seg_assets_tests.servers import PASSWORD

pytestmark = pytest.mark.slow

TABLES = ("on_s3", "on_sftp", "by_account", "from_kafka")


class Sources:
    def __init__(self, s3, sftp, api, kafka):
        self.s3, self.sftp, self.api, self.kafka = s3, sftp, api, kafka
        self.accounts = []
        api.answer = self._answer

    def _answer(self, asked):
        if asked.path == "/accounts":
            return [{"id": name} for name in self.accounts]
        return [{"n": int(asked.parts[0].removeprefix("shop"))}]

    def project(self):
        connections = {
            "s3": self.s3.connection,
            "sftp": self.sftp.connection,
            "api": {"url": self.api.url, "accounts": {"endpoint": "/accounts", "id": "id"}},
            "kafka": {"url": self.kafka.url},
        }
        files = {"segmentation": {"type": "files"}, "types": {"n": "integer"}}
        return {
            "connections": {name: own | {"poll_seconds": 1} for name, own in connections.items()},
            "tables": {
                "on_s3": {"source": {"connection": "s3", "path": "inbox/"}, **files},
                "on_sftp": {"source": {"connection": "sftp", "path": "*.csv"}, **files},
                "by_account": {"source": {"connection": "api", "endpoint": "/{account}/sales"}},
                "from_kafka": {"source": {"connection": "kafka", "topic": "events"}},
            },
        }

    def add(self, n):
        """One more row in each source."""
        self.s3.client.put_object(Bucket=BUCKET, Key=f"inbox/{n}.csv", Body=f"n\n{n}\n".encode())
        self.upload(f"{n}.csv", f"n\n{n}\n")
        self.accounts.append(f"shop{n}")
        self.kafka.send({"n": n})

    def upload(self, name, text):
        """Whole, and too old for a run to wait for it to settle."""
        (part := self.sftp.root / "part").write_text(text)
        os.utime(part, (0, 0))
        part.rename(self.sftp.root / name)


@pytest.fixture
def sources(tmp_path_factory):
    with (
        s3_server(tmp_path_factory.mktemp("s3")) as s3,
        sftp_server(tmp_path_factory.mktemp("sftp")) as sftp,
        Api.running() as api,
        closing(Cluster()) as kafka,
    ):
        yield Sources(s3, sftp, api, kafka.create())


@contextmanager
def daemon(folder, **environment):
    """Gives the instance of a daemon whose code location is the manual's recipe for an alert."""
    (folder / "definitions.py").write_text(blocks("python")["recipes#an-alert-when-a-load-fails"])
    home = prepare_home(folder)
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "-f", "definitions.py"]
    environment = os.environ | environment | {"DAGSTER_HOME": str(home)}
    with (
        dg.DagsterInstance.from_config(str(home)) as instance,
        subprocess.Popen(command, cwd=folder, env=environment) as process,
    ):
        try:
            yield instance
        finally:
            process.terminate()


def ticks_since(instance, moment):
    """The finished ticks of each table's sensor."""
    states = {state.instigator_name: state for state in instance.all_instigator_state()}
    own = (states[f"load_{table}_sensor"] for table in TABLES)
    found = (instance.get_ticks(s.instigator_origin_id, s.selector_id, after=moment) for s in own)
    return [[tick.status.value for tick in ticks if tick.end_timestamp] for ticks in found]


def test_each_sensor_loads_what_arrives_once(sources, sandbox):
    project = sandbox.write(**sources.project()).project
    sources.add(1)

    with (
        Api.running() as webhook,
        daemon(sandbox.folder, ALERT_WEBHOOK_URL=webhook.url) as instance,
    ):
        webhook.answer = lambda _: {}

        def outcomes(count):
            """Of all runs, once so many have ended."""
            until(lambda: sum(run.is_finished for run in instance.get_runs()) >= count)
            return Counter((run.job_name, run.status.value) for run in instance.get_runs())

        loads = [(f"load_{table}", "SUCCESS") for table in TABLES]
        assert outcomes(4) == Counter(loads)
        assert [sandbox.rows("n", name=table) for table in TABLES] == [[(1,)]] * 4

        sources.add(2)
        assert outcomes(8) == Counter(loads * 2)

        sources.upload("bad.csv", "n\nmany\n")
        [alert] = until(lambda: webhook.asked)
        assert "bad.csv" in alert.json["text"] and "many" in alert.json["text"]

        moment = time.time()
        until(lambda: all(ticks_since(instance, moment)))
        assert {tick for own in ticks_since(instance, moment) for tick in own} == {"SKIPPED"}
        assert outcomes(9) == Counter([*loads * 2, ("load_on_sftp", "FAILURE")])
        assert len(webhook.asked) == 1

        assert [sandbox.rows("n", name=table) for table in TABLES] == [[(1,), (2,)]] * 4
        assert sum(asked.path == "/shop1/sales" for asked in sources.api.asked) == 1
        for table in status(project, TABLES):
            name = f"{table.name}_segments"
            keys = instance.get_dynamic_partitions(name)
            partitions = dg.DynamicPartitionsDefinition(name=name)
            shown = instance.get_status_by_partition(dg.AssetKey(name), keys, partitions)
            assert {key: state and state.value for key, state in shown.items()} == {
                segment.key: "FAILED" if segment.state == "failed" else "MATERIALIZED"
                for segment in table.segments
            }
        logs = (entry for run in instance.get_runs() for entry in instance.all_logs(run.run_id))
        assert not [entry for entry in logs if PASSWORD in entry.to_json()]
