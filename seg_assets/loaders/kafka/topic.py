"""Ask a topic for its offsets, and read a range of them. No wait is longer than the timeout.

A read gives every committed message of its range or raises. Offsets are not row numbers: it ends
when the broker has gone past the range, however few messages that took.
"""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from xxhash import xxh3_64_hexdigest

from seg_assets.core.errors import (
    ConfigError,
    LoadError,
    SegAssetsError,
    StartOverError,
    TransientError,
    did_you_mean,
)

BATCH_MESSAGES, _BATCH_BYTES = 20_000, 16 * 2**20
_MESSAGES_A_CALL, _SECONDS_A_CALL = 2_000, 0.05
_REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}


Extent = dict[int, tuple[int, int]]
"""By partition: the first offset, and the one after the last that is decided."""


@dataclass
class Messages:
    offsets: list[int] = field(default_factory=list)
    keys: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    size: int = 0

    @property
    def stamp(self) -> str:
        """The last one's offset and hash, by which a topic that was made anew is told apart."""
        last = repr((self.times[-1], self.keys[-1], self.values[-1]))
        return f"{self.offsets[-1]} {xxh3_64_hexdigest(last.encode())}"

    def add(self, messages: list[Any]) -> None:
        values = list(map(Message.value, messages))
        keys = list(map(Message.key, messages))
        self.offsets += map(_offset, messages)
        self.times += map(itemgetter(1), map(Message.timestamp, messages))
        self.keys += keys
        self.values += values
        self.size += sum(map(len, filter(None, values))) + sum(map(len, filter(None, keys)))


_offset: Callable[[Any], int] = Message.offset  # type: ignore[assignment]


@dataclass(frozen=True)
class Topic:
    name: str
    config: Mapping[str, str] = field(repr=False)

    @property
    def _seconds(self) -> float:
        return int(self.config["socket.timeout.ms"], 0) / 1000

    def extent(self) -> Extent:
        with self._consumer() as consumer:
            found = consumer.list_topics(self.name, self._seconds).topics[self.name]
            if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                others = did_you_mean(self.name, consumer.list_topics(None, self._seconds).topics)
                raise ConfigError(f"there is no topic {self.name}. {others}", "source.topic")
            if found.error:
                raise KafkaException(found.error)
            numbers = sorted(found.partitions)
            firsts = self._offsets(consumer, numbers, OFFSET_BEGINNING)
            ends = self._offsets(consumer, numbers, OFFSET_END)
            # The log may start within a transaction that is still open.
            return {n: (firsts[n], max(firsts[n], ends[n])) for n in numbers}

    def read(
        self, partition: int, start: int, stop: int, check: Callable[[], None]
    ) -> Iterator[Messages]:
        """`check` is called between waits, and may raise to end the read."""
        if start < stop:
            with self._consumer() as consumer:
                yield from self._read(consumer, partition, start, stop, check)

    def rewritten_partitions(self, stamps: Sequence[tuple[int, str]], extent: Extent) -> list[int]:
        """The partitions that have another message where their stamp was."""
        offsets = ((number, int(own.split()[0]), own) for number, own in stamps)
        left = [w for w in offsets if w[0] in extent and w[1] in range(*extent[w[0]])]
        if not left:
            return []
        with self._consumer() as consumer:
            return [
                partition
                for partition, offset, stamp in left
                for found in self._read(consumer, partition, offset, offset + 1, lambda: None)
                if found.stamp != stamp
            ]

    def _read(
        self, consumer: Any, partition: int, start: int, stop: int, check: Callable[[], None]
    ) -> Iterator[Messages]:
        consumer.assign([TopicPartition(self.name, partition, start)])
        batch, at, moved = Messages(), start, time.monotonic()
        while at < stop:
            check()
            found = consumer.consume(min(_MESSAGES_A_CALL, stop - at), _SECONDS_A_CALL)
            messages, reached = _sifted(found)
            batch.add(messages[: bisect_left(messages, stop, key=_offset)])
            if len(batch.offsets) >= BATCH_MESSAGES or batch.size >= _BATCH_BYTES:
                yield batch
                batch = Messages()
            if reached > at:
                at, moved = reached, time.monotonic()
            elif time.monotonic() - moved > self._seconds:
                cause = f"partition {partition} sent nothing from offset {at} on"
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, cause))
        if batch.offsets:
            yield batch

    def _offsets(self, consumer: Any, partitions: list[int], which: int) -> dict[int, int]:
        """Asked for in this way, the end stops short of any open transaction."""
        asked = [TopicPartition(self.name, number, which) for number in partitions]
        found = consumer.offsets_for_times(asked, self._seconds)
        for own in found:
            if own.error or own.offset < 0:
                raise KafkaException(own.error or KafkaError(KafkaError.OFFSET_NOT_AVAILABLE))
        return {own.partition: own.offset for own in found}

    @contextmanager
    def _consumer(self) -> Iterator[Any]:
        heard: dict[int, Any] = {}

        def hear(error: Any) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                heard[error.code()] = error

        try:
            consumer = Consumer({**self.config, "error_cb": hear})
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else error
            raise ConfigError(
                f"the connection's `kafka` does not work: {cause}. Correct it.", "source.connection"
            ) from None
        with closing(consumer):
            try:
                yield consumer
            except KafkaException as error:
                consumer.poll(0)  # what lies behind a timeout is told only now
                raise self._explained([error.args[0], *heard.values()]) from None

    def _explained(self, errors: list[Any]) -> SegAssetsError:
        place = f"topic {self.name} at {self.config['bootstrap.servers']}"
        if refusal := next((error for error in errors if error.code() in _REFUSALS), None):
            return LoadError(
                f"cannot read {place}: {refusal.str()}. Check the connection's `kafka`, and what "
                "its user may read."
            )
        if any(error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED for error in errors):
            return LoadError(
                f"cannot read {place}: its user has no rights on the consumer group "
                f"{self.config['group.id']}, which the client looks up though it never joins it. "
                "Grant Describe on that group, or name another as `group.id` in the connection's "
                "`kafka`."
            )
        if errors[0].code() == KafkaError._AUTO_OFFSET_RESET:
            return StartOverError(f"{place} lost messages while they were read. Run it again.")
        causes = "; ".join(error.str() for error in errors[:2])
        return TransientError(f"cannot read {place}: {causes}. Check the `url` and the brokers.")


def _sifted(found: list[Any]) -> tuple[list[Any], int]:
    """The messages among these events, and the offset that they show the read to have reached."""
    reached = 0
    if any(map(Message.error, found)):
        for event in found:
            if (error := event.error()) is not None:
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                reached = event.offset()
        found = [event for event in found if event.error() is None]
    return found, max(reached, found[-1].offset() + 1 if found else 0)
