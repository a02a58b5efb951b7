"""Read the records of a JSON array, which may lie under a key, without holding the whole array.

`json` parses each record. Only the arrays and objects around the records are walked here, since
streaming parsers such as ijson respell numbers, and tell neither lines nor repeated keys.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from seg_assets.core.quoting import shown
from seg_assets.sources.files.folders.base import BLOCK_BYTES
from seg_assets.sources.files.formats.chunk import Chunk
from seg_assets.sources.files.formats.json_objects import (
    DECODER,
    chunk_of,
    repeated_key,
)
from seg_assets.sources.files.formats.text import undecodable
from seg_assets.sources.files.options import MAX_RECORD_BYTES, ReadOptions, bad_file
from seg_assets.sources.json_text import RepeatedKeyError

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_LONGEST_TOKEN = len("-Infinity")
_KEYS_SHOWN = 20


def is_document(start: bytes, options: ReadOptions) -> bool:
    """Whether a JSON file that starts with these bytes is not simply one object a line."""
    is_array = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    return is_array or options.records is not None


def read_json_document(file: str, blocks: Iterable[bytes], options: ReadOptions) -> Iterator[Chunk]:
    """Read a file's records. It may hold several documents, such as the saved pages of an API."""
    cursor = _Cursor(file, iter(blocks), options)
    path = [] if options.records in (None, "", ".") else str(options.records).split(".")
    objects: list[dict[str, Any]] = []
    lines: list[int] = []
    chunk_start = 0
    try:
        while cursor.peek():
            for line, record in _records(cursor, path):
                if not isinstance(record, dict):
                    problem = "this record is not a JSON object, so it has no columns."
                    raise bad_file(file, line, f"{problem} Correct the file, or `records`.")
                objects.append(record)
                lines.append(line)
                if cursor.position - chunk_start >= BLOCK_BYTES:
                    yield chunk_of(file, objects, lines, options)
                    objects, lines, chunk_start = [], [], cursor.position
    except RecursionError:
        raise bad_file(file, cursor.line(), "it is nested too deeply. Flatten it.") from None
    yield chunk_of(file, objects, lines, options)


def _records(cursor: "_Cursor", path: list[str]) -> Iterator[tuple[int, Any]]:
    """The line and the value of each record at `path` in the next value."""
    opening, line = cursor.peek(), cursor.line()
    if not path:
        if opening == "[":
            for _ in cursor.members():
                yield cursor.line(), cursor.value()
        elif (value := cursor.value()) is not None:
            yield line, value
        return
    has_path, keys = False, list[str]()
    for key in cursor.members() if opening in ("[", "{") else ():
        steps = key.split(".")  # a key may itself hold dots
        if not has_path and steps == path[: len(steps)]:
            has_path = True
            yield from _records(cursor, path[len(steps) :])
        else:
            cursor.skip()
            if len(keys) < _KEYS_SHOWN:
                keys.append(key)
    if not has_path:
        there = f"The keys there are: {shown(', '.join(keys))}. " if keys else ""
        problem = f"there is no `{cursor.options.records}` here. {there}Check `records`."
        raise bad_file(cursor.file, line, problem)


class _Cursor:
    """A position in JSON text, of which only a block or a record is in memory."""

    def __init__(self, file: str, blocks: Iterator[bytes], options: ReadOptions) -> None:
        self.file, self.options = file, options
        self._texts = codecs.iterdecode(blocks, "utf-8")
        self._text, self._at, self._dropped = "", 0, 0
        self._line, self._counted = 1, 0

    @property
    def position(self) -> int:
        return self._dropped + self._at

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def peek(self) -> str:
        """Move to the next character that is no space, and give it. It is empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        """Parse the value that starts here."""
        while True:
            near_end = len(self._text) - _LONGEST_TOKEN  # where a block may have cut a token
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except RepeatedKeyError as error:
                raise repeated_key(self.file, self.line(), error.key) from None
            except json.JSONDecodeError as error:
                is_cut = error.pos >= near_end or error.msg.startswith("Unterminated")
                if is_cut and self._read_more():
                    continue
                self._at = error.pos
                raise self._invalid(error.msg.removesuffix(" at")) from None
            if end < near_end or not self._read_more():
                self._at = end
                return value

    def members(self) -> Iterator[str]:
        """The keys of the object, or the positions of the array, that starts here.

        After each, the cursor is at its value, which the caller has to read or skip.
        """
        closing = "}" if self.peek() == "{" else "]"
        self._at += 1
        keys, count = set[str](), 0
        while self.peek() != closing:
            if count:
                self._expect(",")
            key = str(count)
            if closing == "}":
                if self.peek() != '"':
                    raise self._invalid("Expecting a key in double quotes")
                if (key := self.value()) in keys:
                    raise repeated_key(self.file, self.line(), key)
                keys.add(key)
                self._expect(":")
            yield key
            count += 1
        self._at += 1

    def skip(self) -> None:
        """Pass the value that starts here, which may hold long arrays of its own."""
        opening = self.peek()
        if opening not in ("[", "{"):
            self.value()
            return
        for _ in self.members():
            if opening == "{":
                self.skip()
            else:
                self.value()

    def _expect(self, sign: str) -> None:
        if self.peek() != sign:
            raise self._invalid(f"Expecting {sign!r}")
        self._at += 1
        self.peek()

    def _invalid(self, cause: str) -> Exception:
        cause = cause if self._at < len(self._text) else "it ends too early"
        return bad_file(self.file, self.line(), f"this is not valid JSON ({cause}). Correct it.")

    def _read_more(self) -> bool:
        line = self.line()
        try:
            more = next(self._texts, "")
        except UnicodeError as error:
            line += self._text.count("\n", self._at)
            raise undecodable(self.file, line, error, self.options) from None
        if not more:
            return False
        if len(self._text) - self._at > MAX_RECORD_BYTES:
            problem = f"a record is longer than {MAX_RECORD_BYTES >> 20} MB."
            raise bad_file(self.file, line, f"{problem} Set `records` to the list of rows in it.")
        self._dropped += self._at
        self._text, self._at, self._counted = self._text[self._at :] + more, 0, 0
        return True
