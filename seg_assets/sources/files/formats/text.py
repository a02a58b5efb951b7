"""A text file as blocks of UTF-8, unpacked and decoded as its name and the settings say."""

import codecs
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from seg_assets.sources.files.folders.base import BLOCK_BYTES
from seg_assets.sources.files.names import compression_of, is_data
from seg_assets.sources.files.options import BadFileError, ReadOptions, bad_file

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_DAMAGED = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError)


def is_plain(name: str, options: ReadOptions) -> bool:
    """Whether the file's own bytes are the blocks, so that a range of them can be read alone."""
    return options.encoding == "utf-8" and not compression_of(name)


def text_blocks(name: str, path: Path, options: ReadOptions) -> Iterator[bytes]:
    if is_plain(name, options):
        with path.open("rb", buffering=0) as plain:
            yield from iter(lambda: plain.read(BLOCK_BYTES), b"")
        return
    decoder, line = codecs.getincrementaldecoder(options.encoding)(), 1
    with ExitStack() as stack:
        raw = stack.enter_context(path.open("rb"))
        try:
            stream = _unpacked(name, raw, stack)
            while True:
                block = stream.read(BLOCK_BYTES)
                if line == 1 and options.encoding != "utf-8" and block.startswith(codecs.BOM_UTF8):
                    raise UnicodeError
                text = decoder.decode(block, not block) if options.encoding != "utf-8" else None
                yield block if text is None else text.encode()
                if not block:
                    return
                line += block.count(b"\n")
        except UnicodeError as error:
            raise undecodable(name, line, error, options) from None
        except _DAMAGED as error:
            raise bad_file(
                name, line, f"it is cut short or damaged from here on ({error}). Send it again."
            ) from None


def undecodable(name: str, line: int, error: UnicodeError, options: ReadOptions) -> BadFileError:
    if isinstance(error, UnicodeDecodeError):
        line += error.object.count(b"\n", 0, error.start)
    return bad_file(
        name,
        line,
        f"this is not {options.encoding} text. Save it as {options.encoding}. Only if all the "
        "source's files share another encoding, such as cp1252 or utf-16, set `encoding` to that.",
    )


def _unpacked(name: str, raw: Any, stack: ExitStack) -> Any:
    compression = compression_of(name)
    if compression in _CODECS:
        return stack.enter_context(pa.CompressedInputStream(raw, _CODECS[compression]))
    if compression == ".xz":
        return stack.enter_context(lzma.LZMAFile(raw))
    if compression != ".zip":
        return raw
    archive = stack.enter_context(zipfile.ZipFile(raw))
    members = [m for m in archive.namelist() if is_data(m) and not m.endswith("/")]
    if len(members) != 1:
        raise bad_file(name, None, f"it holds {len(members)} files, and not one. Unpack it.")
    return stack.enter_context(archive.open(members[0]))
