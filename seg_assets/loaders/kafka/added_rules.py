"""Keep masked and excluded values out of the columns that we add to a topic's fields.

`_raw` would have all of a message's values, so such a table leaves it NULL. `_key` may be masked,
and has to be if it repeats a hidden field.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from seg_assets.core.errors import ConfigError
from seg_assets.loaders.kafka.fields import ADDED_COLUMNS
from seg_assets.schema.column_rules import ColumnRules

KEY = "_key"

_UNMISTAKABLE = 6
"""A shorter value may be part of a key by chance."""


def check_added_columns(rules: ColumnRules) -> None:
    rules.check_added(name for name in ADDED_COLUMNS.names if name != KEY)
    replace(rules, mask={}).check_added([KEY])


def key_rules(rules: ColumnRules) -> ColumnRules:
    """The rules for a table of just `_key`, which no pattern excludes."""
    masks = {name: mask for name, mask in rules.mask.items() if name.lower() == KEY}
    return ColumnRules(mask=masks, mask_key=rules.mask_key)


def refuse_telling_keys(
    rules: ColumnRules, keys: Sequence[bytes | None], messages: Sequence[Mapping[str, Any]]
) -> None:
    """Refuse unmasked keys that have a hidden field's value in them, or that all equal it."""
    if not rules.hides_values or key_rules(rules) or not any(keys):
        return
    for name in {name for message in messages for name in message}:
        if rules.shows(name):
            continue
        pairs = [
            (key, str(message[name]).encode())
            for key, message in zip(keys, messages, strict=True)
            if key and message.get(name) is not None
        ]
        is_within = any(len(value) >= _UNMISTAKABLE and value in key for key, value in pairs)
        if is_within or (pairs and all(key == value for key, value in pairs)):
            raise ConfigError(
                f"the messages' keys repeat the field {name}, whose values are kept out of the "
                f"table. Add `{KEY}: hash` or `{KEY}: blank` to `mask`.",
                "mask",
            )
