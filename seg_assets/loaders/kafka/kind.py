"""A table of a topic's messages, as the engine works on it."""

from seg_assets.loaders.kafka.checking import pending_changes, plan, verify
from seg_assets.loaders.kafka.load import KafkaLoad
from seg_assets.loaders.registry import Kind

KIND = Kind(KafkaLoad, plan, verify, pending_changes)
