"""A connection has the keys of one kind."""

import pytest

from seg_assets import ConfigError, models
from seg_assets.config.loader import load_project
from seg_assets.sources import connection as kinds


def load(tmp_path, url, *keys, table=""):
    lines = ["connections:", "  c:", f"    url: '{url}'", *(f"    {key}" for key in keys)]
    (tmp_path / "segments.yaml").write_text(
        "\n".join([*lines, table and f"tables: {{t: {table}}}"])
    )
    return load_project(tmp_path)


@pytest.mark.parametrize(
    ("url", "key", "kind"),
    [
        ("postgresql+pg8000://${HOST}/db", "timeout: 5", kinds.DatabaseConnection),
        ("opensearch+https://host", "max_wait: 5", kinds.DatabaseConnection),
        (" HTTPS://host", "token: x", kinds.HttpConnection),
        ("kafka://host", "kafka: {client.id: x}", kinds.KafkaConnection),
        ("s3://bucket", "region: x", kinds.S3Connection),
        ("sftp://host", "private_key: x", kinds.SftpConnection),
        ("ftps://host", "max_parallel: 2", kinds.FtpConnection),
        ("${URL}", "headers: {a: b}", kinds.HttpConnection),
        ("${SCHEME}://host", "known_hosts: x", kinds.SftpConnection),
        ("", "region: x", kinds.S3Connection),
        ("${URL}", "timeout: 5", kinds.PlainConnection),
    ],
)
def test_the_scheme_tells_the_kind_or_else_the_keys_do(tmp_path, url, key, kind):
    assert type(load(tmp_path, url, key).connections["c"]) is kind


@pytest.mark.parametrize(
    ("url", "keys", "table", "message"),
    [
        ("mysql://me:hunter2@h", ["token: x"], "", ":4: .*`token` .* an API, .* to a database"),
        ("ftp://h", ["timeout: 5", "private_key: x"], "", ":5: .*`private_key` .* an FTP server"),
        ("${URL}", ["region: x", "token: x", "params: {}"], "", ":4: .*`region` .* to an API"),
        (
            "${URL}",
            ["token: x"],
            "{source: {connection: c, table: a}}",
            ":4: `token` .* source of t",
        ),
        ("${URL}", ["region: x"], "{source: {connection: c, topic: a}}", ":4: `region` .* to S3"),
        (
            "${URL}",
            ["region: x"],
            "{source: {path: a}, destination: {connection: c}}",
            ":4: `region` .* destination of t",
        ),
        ("${URL}", ["tokn: x"], "", ":4: .*Did you mean token"),
        ("s3://bucket", ["regin: x"], "", ":4: .*Did you mean region"),
    ],
)
def test_a_wrong_key_is_refused_by_name_and_line(tmp_path, url, keys, table, message):
    with pytest.raises(ConfigError, match=message) as error:
        load(tmp_path, url, *keys, table=table)

    assert "hunter2" not in str(error.value)


def test_a_connection_of_unknown_kind_serves_as_the_one_that_is_needed(tmp_path):
    api = kinds.HttpConnection.of(load(tmp_path, "${URL}", "timeout: 5").connections["c"])

    assert (api.url, api.timeout, api.token, api.headers) == ("${URL}", 5, None, {})


def test_the_python_model_takes_the_keys_of_any_one_kind():
    api = models.Connection(url="${URL}", oauth={"client_id": "me"}, region=None)
    held = models.Project(connections={"api": api}).connections["api"]

    assert type(held) is kinds.HttpConnection
    assert held.oauth.client_id == api.oauth.client_id == "me"
    with pytest.raises(
        ConfigError, match=r"Connection\.region: `region` is for a connection to S3"
    ):
        models.Connection(url="https://host", region="x")
    with pytest.raises(ConfigError, match="Did you mean token"):
        models.Connection(tokn="x")
