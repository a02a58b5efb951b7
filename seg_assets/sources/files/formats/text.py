"""Read a text file as blocks of UTF-8, decompressed and decoded as its name and settings say."""

import codecs
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from seg_assets.core.quoting import their_words
from seg_assets.sources.files.folders.base import BLOCK_BYTES
from seg_assets.sources.files.names import compression_of, is_data, value_matcher
from seg_assets.sources.files.options import BadFileError, ReadOptions, bad_file

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
DAMAGED = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError)
_MOST_EXPANSION = 500
_MOST_FILLER_BYTES = 256 * 2**20


def encoding_of(name: str, options: ReadOptions, start: bytes = b"") -> str:
    """The encoding that the byte order mark at a file's `start` states, or else the settings'."""
    # The function's other answers are guesses, which hold only for JSON.
    if (marked := json.detect_encoding(start)) in ("utf-8-sig", "utf-16", "utf-32"):
        return marked.removesuffix("-sig")
    if isinstance(options.encoding, str):
        return options.encoding
    matches = (encoding for pattern, encoding in options.encoding if value_matcher([pattern])(name))
    return next(matches, "utf-8")


def is_plain(name: str, options: ReadOptions, start: bytes = b"") -> bool:
    """Whether a file is uncompressed UTF-8, so that a range of its bytes can be read alone."""
    return encoding_of(name, options, start) == "utf-8" and not compression_of(name)


def text_blocks(name: str, path: Path, options: ReadOptions) -> Iterator[bytes]:
    with path.open("rb", buffering=-1 if compression_of(name) else 0) as raw:
        stored = iter(lambda: raw.read(BLOCK_BYTES), b"")
        yield from _decoded(name, expanded(name, raw) if compression_of(name) else stored, options)


def _decoded(name: str, blocks: Iterator[bytes], options: ReadOptions) -> Iterator[bytes]:
    """A file's blocks, from its start, as UTF-8."""
    blocks = chain([first := next(blocks, b"")], blocks)
    if (encoding := encoding_of(name, options, first)) == "utf-8":
        yield from blocks
        return
    line = 1
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield text.encode()
            line += text.count("\n")
    except UnicodeError as error:
        raise undecodable(name, line, error, options, first) from None


def undecodable(
    name: str, line: int, error: UnicodeError, options: ReadOptions, start: bytes = b""
) -> BadFileError:
    """The error for a file that is not in the expected encoding."""
    if isinstance(error, UnicodeDecodeError):
        line += error.object.count(b"\n", 0, error.start)
    return bad_file(
        name,
        line,
        f"this is not {encoding_of(name, options, start)} text. Save it as utf-8, or set "
        "`encoding` to the one it has: for all files, or by their names, as in "
        f"`encoding: {{{json.dumps(name, ensure_ascii=False)}: cp1252}}`.",
    )


def expanded(name: str, raw: Any) -> Iterator[bytes]:
    """Decompress a file block by block.

    Blocks that look like filler are held back, so that a file past the limit is refused in the
    time that it takes to unpack them, which is far less than it takes to parse them.
    """
    held: list[bytes] = []
    line, size = 1, 0
    with ExitStack() as stack:
        try:
            stream = _unpacked(name, raw, stack)
            while block := stream.read(BLOCK_BYTES):
                held.append(block)
                size += len(block)
                if size <= _MOST_EXPANSION * raw.tell() and not block.isspace():
                    line += sum(part.count(b"\n") for part in held)
                    yield from held
                    held = []
                elif sum(map(len, held)) > _MOST_FILLER_BYTES:
                    raise _too_large(name)
        except DAMAGED as error:
            raise bad_file(
                name,
                line,
                f"it is cut short or damaged from here on ({their_words(error)}). Send it again.",
            ) from None
    yield from held


def _too_large(name: str) -> BadFileError:
    return bad_file(
        name,
        None,
        f"it unpacks to over {_MOST_FILLER_BYTES >> 20} MB that are blank, or over "
        f"{_MOST_EXPANSION} times their packed size. If that is real data, unpack it first.",
    )


def _unpacked(name: str, raw: Any, stack: ExitStack) -> Any:
    compression = compression_of(name)
    if compression in _CODECS:
        return stack.enter_context(pa.CompressedInputStream(raw, _CODECS[compression]))
    if compression == ".xz":
        return stack.enter_context(lzma.LZMAFile(raw))
    archive = stack.enter_context(zipfile.ZipFile(raw))
    members = [m for m in archive.namelist() if is_data(m) and not m.endswith("/")]
    if len(members) != 1:
        raise bad_file(name, None, f"it holds {len(members)} files, and not one. Unpack it.")
    # zipfile unpacks some methods in one go, so the stated size has to be checked first.
    member = archive.getinfo(members[0])
    if member.file_size > max(_MOST_FILLER_BYTES, _MOST_EXPANSION * member.compress_size):
        raise _too_large(name)
    return stack.enter_context(archive.open(members[0]))
