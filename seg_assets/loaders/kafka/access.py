"""Build a Kafka client's configuration from a connection's settings."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from seg_assets.core.errors import ConfigError
from seg_assets.core.secrets import remember
from seg_assets.core.settings import expand
from seg_assets.sources.connection import Connection, KafkaConnection
from seg_assets.sources.kafka.settings import EXACT, KafkaSource

if TYPE_CHECKING:
    from seg_assets.loaders.kafka.topic import Topic

_HOST = r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?"
_SECRET = re.compile(r"password|secret|passphrase|key\.pem|\.config$")
_DEFAULTS = {
    "group.id": "seg-assets",  # the client needs one, but never joins it
    "client.id": "seg-assets",
    "socket.timeout.ms": "15000",
    "check.crcs": "true",
    "log_level": "0",
    "enable.metrics.push": "false",
    "queued.max.messages.kbytes": "16384",
    # A read has an end, so it should not idle as a consumer that follows a topic does.
    "fetch.wait.max.ms": "10",
    "fetch.queue.backoff.ms": "5",
}


def topic_of(
    source: KafkaSource, connection: Connection, environment: Mapping[str, str]
) -> "Topic":
    """The source's topic, with the settings checked and their variables filled in."""
    if find_spec("confluent_kafka") is None:
        raise ConfigError("Kafka needs its driver: pip install 'seg-assets[kafka]'")
    from seg_assets.loaders.kafka.topic import Topic

    url = re.fullmatch(rf"kafka://({_HOST}(,{_HOST})*)/?", expand(connection.url, environment))
    if not url:
        raise ConfigError(
            f"connection {source.connection} needs a `url` such as kafka://host:9092,other:9092. "
            "Put a user and a password under its `kafka`.",
            "source.connection",
        )
    user_config = {
        name: str(value).lower() if isinstance(value, bool) else expand(value, environment)
        for name, value in KafkaConnection.of(connection).kafka.items()
    }
    for name in filter(_SECRET.search, user_config):
        remember(user_config[name])
    name = expand(source.topic, environment)
    if not re.fullmatch(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}", name):
        raise ConfigError(
            f"{name!r} is not a valid name for a topic. Use only letters, digits and . _ -",
            "source.topic",
        )
    return Topic(name, _DEFAULTS | user_config | EXACT | {"bootstrap.servers": url[1]})
