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
"""By partition: the first offset, and the end offset, which is before any open transaction."""


@dataclass
class Messages:
    """A batch of one partition's messages, as a list for each attribute."""

    offsets: list[int] = field(default_factory=list)
    keys: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    size: int = 0

    @property
    def stamp(self) -> str:
        """The last message's offset and hash, which show later if the topic was recreated."""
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
    """A Kafka topic and the client's configuration for it, as plain data for a worker."""

    name: str
    config: Mapping[str, str] = field(repr=False)

    @property
    def _seconds(self) -> float:
        return int(self.config["socket.timeout.ms"], 0) / 1000

    def extent(self) -> Extent:
        """Ask the brokers which offsets each partition holds."""
        with self._consumer() as consumer:
            metadata = consumer.list_topics(self.name, self._seconds).topics[self.name]
            if metadata.error and metadata.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                suggestion = did_you_mean(
                    self.name, consumer.list_topics(None, self._seconds).topics
                )
                raise ConfigError(f"there is no topic {self.name}. {suggestion}", "source.topic")
            if metadata.error:
                raise KafkaException(metadata.error)
            numbers = sorted(metadata.partitions)
            firsts = self._offsets(consumer, numbers, OFFSET_BEGINNING)
            ends = self._offsets(consumer, numbers, OFFSET_END)
            # The log may start within a transaction that is still open.
            return {n: (firsts[n], max(firsts[n], ends[n])) for n in numbers}

    def read(
        self, partition: int, start: int, stop: int, check: Callable[[], None]
    ) -> Iterator[Messages]:
        """Yield the messages from `start` up to `stop`. `check` may raise to end the read."""
        if start < stop:
            with self._consumer() as consumer:
                yield from self._read(consumer, partition, start, stop, check)

    def rewritten_partitions(self, stamps: Sequence[tuple[int, str]], extent: Extent) -> list[int]:
        """The partitions in which a message that was read earlier no longer has its stamp."""
        offsets = ((number, int(stamp.split()[0]), stamp) for number, stamp in stamps)
        retained = [w for w in offsets if w[0] in extent and w[1] in range(*extent[w[0]])]
        if not retained:
            return []
        with self._consumer() as consumer:
            return [
                partition
                for partition, offset, stamp in retained
                for messages in self._read(consumer, partition, offset, offset + 1, lambda: None)
                if messages.stamp != stamp
            ]

    def _read(
        self, consumer: Any, partition: int, start: int, stop: int, check: Callable[[], None]
    ) -> Iterator[Messages]:
        consumer.assign([TopicPartition(self.name, partition, start)])
        batch, position, moved_at = Messages(), start, time.monotonic()
        while position < stop:
            check()
            events = consumer.consume(min(_MESSAGES_A_CALL, stop - position), _SECONDS_A_CALL)
            messages, reached = _messages_among(events)
            batch.add(messages[: bisect_left(messages, stop, key=_offset)])
            if len(batch.offsets) >= BATCH_MESSAGES or batch.size >= _BATCH_BYTES:
                yield batch
                batch = Messages()
            if reached > position:
                position, moved_at = reached, time.monotonic()
            elif time.monotonic() - moved_at > self._seconds:
                cause = f"partition {partition} sent nothing from offset {position} on"
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, cause))
        if batch.offsets:
            yield batch

    def _offsets(self, consumer: Any, partitions: list[int], which: int) -> dict[int, int]:
        """Each partition's first or end offset. This call stops short of any open transaction."""
        requests = [TopicPartition(self.name, number, which) for number in partitions]
        answers = consumer.offsets_for_times(requests, self._seconds)
        for answer in answers:
            if answer.error or answer.offset < 0:
                raise KafkaException(answer.error or KafkaError(KafkaError.OFFSET_NOT_AVAILABLE))
        return {answer.partition: answer.offset for answer in answers}

    @contextmanager
    def _consumer(self) -> Iterator[Any]:
        background_errors: dict[int, Any] = {}

        def on_error(error: Any) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                background_errors[error.code()] = error

        try:
            consumer = Consumer({**self.config, "error_cb": on_error})
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else error
            raise ConfigError(
                f"the connection's `kafka` does not work: {cause}. Correct it.", "source.connection"
            ) from None
        with closing(consumer):
            try:
                yield consumer
            except KafkaException as error:
                consumer.poll(0)  # the cause of a timeout reaches `on_error` only now
                raise self._explained([error.args[0], *background_errors.values()]) from None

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


def _messages_among(events: list[Any]) -> tuple[list[Any], int]:
    """The messages among these events, and the offset that they show the read to have reached."""
    reached = 0
    if any(map(Message.error, events)):
        for event in events:
            if (error := event.error()) is not None:
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                reached = event.offset()
        events = [event for event in events if event.error() is None]
    return events, max(reached, events[-1].offset() + 1 if events else 0)
