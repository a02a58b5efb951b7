"""librdkafka's mock cluster, which lives in this process and listens on loopback."""

import ctypes
import json
from contextlib import closing
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

_POINTER, _NUMBER, _TEXT = ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p
_FETCH, _FIND_COORDINATOR = 1, 10
_QUIET = {"log_level": 0, "enable.metrics.push": False}


class Cluster:
    """Through the C interface, since Python's cannot make a topic or take a broker down."""

    def __init__(self):
        maps = Path("/proc/self/maps").read_text().split()
        self._library = ctypes.CDLL(next(word for word in maps if "librdkafka" in word))
        conf = self._call("conf_new", result=_POINTER)
        self._call("conf_set", conf, b"log_level", b"0", None, 0)
        self._owner = self._call("new", 0, conf, None, 0, result=_POINTER)
        self._mock = self._call("mock_cluster_new", self._owner, 1, result=_POINTER)
        address = self._call("mock_cluster_bootstraps", self._mock, result=_TEXT)
        self.address = address.decode()
        self.url = f"kafka://{self.address}"

    def _call(self, name, *arguments, result=_NUMBER):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = result
        answer = function(*arguments)
        return _POINTER(answer) if result is _POINTER else answer

    def close(self):
        self._call("mock_cluster_destroy", self._mock, result=None)
        self._call("destroy", self._owner, result=None)

    def create(self, topic="events", partitions=2):
        assert self._call("mock_topic_create", self._mock, topic.encode(), partitions, 1) == 0
        return self

    def set_up(self, up):
        assert self._call(f"mock_broker_set_{'up' if up else 'down'}", self._mock, 1) == 0

    def refuse_fetches(self, code, times=1):
        self._refuse(_FETCH, code, times)

    def refuse_groups(self, code, times):
        self._refuse(_FIND_COORDINATOR, code, times)

    def _refuse(self, request, code, times):
        codes = (_NUMBER * times)(*[code] * times)
        count = ctypes.c_size_t(times)
        self._call("mock_push_request_errors_array", self._mock, request, count, codes, result=None)

    def producer(self, **settings):
        own = {"bootstrap.servers": self.address, "queue.buffering.max.messages": 0}
        return Producer(own | _QUIET | settings)

    def send(self, *values, partition=0, topic="events", **message):
        """Bytes and None go as they are, and anything else as JSON."""
        producer = self.producer(**{"compression.type": "none"})
        for value in values:
            raw = value if isinstance(value, bytes | None) else json.dumps(value).encode()
            producer.produce(topic, raw, partition=partition, **message)
        assert producer.flush(30) == 0

    def first_offset(self, partition=0, topic="events"):
        own = {"bootstrap.servers": self.address, "group.id": "tests"}
        with closing(Consumer(own | _QUIET)) as consumer:
            return consumer.get_watermark_offsets(TopicPartition(topic, partition), 30)[0]

    def overflow(self, partition=0):
        """The mock keeps 5 MB of a partition, so this drops all that it had."""
        self.send(*[{"padding": "x" * 900_000}] * 7, partition=partition)
