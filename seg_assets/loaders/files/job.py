"""Write one bucket, or find out why it cannot be written yet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import pyarrow as pa

from seg_assets.core.errors import LoadError, UnfitValueError
from seg_assets.core.files import FILE_COLUMN
from seg_assets.lake.records import DataFile
from seg_assets.lake.store import Store
from seg_assets.lake.writer import SegmentSink
from seg_assets.loaders.files.bucket import Carry
from seg_assets.loaders.files.cast import Caster, MisfitError
from seg_assets.loaders.files.evidence import Evidence, Reading, survey
from seg_assets.schema.carry import carried_rows
from seg_assets.schema.evolve import conformed
from seg_assets.schema.notation import cleaned
from seg_assets.sources.files.folders.base import Folder
from seg_assets.sources.files.formats.chunk import Chunk, column_key
from seg_assets.sources.files.options import BadFileError
from seg_assets.sources.files.pieces import Piece, is_plain_csv
from seg_assets.sql.convert import cause_of, convert

_SMALL_BYTES, _SMALL_FILES = 128 * 2**10, 64

_Write = Callable[[Sequence[tuple[str, int]], list[pa.Array]], None]


@dataclass
class FileResult:
    """By file's name."""

    data_file: DataFile | None = None
    rows: dict[str, int] = field(default_factory=dict)
    contents: dict[str, str] = field(default_factory=dict)
    evidence: dict[str, Evidence] = field(default_factory=dict)
    """Of files that did not fit the types."""
    errors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FileJob:
    folder: Folder
    caster: Caster
    pieces: tuple[Piece, ...]
    readings: Mapping[str, Reading]
    carry: tuple[Carry, ...]
    names_files: bool
    store: Store
    keeps: bool = True
    """If not, the rows are only counted and hashed."""
    surveys: bool = False
    """Only gather evidence."""

    @property
    def schema(self) -> pa.Schema:
        own = self.caster.schema
        return own.append(pa.field(FILE_COLUMN, pa.string())) if self.names_files else own

    def run(self, progress: Callable[[int], None]) -> FileResult:
        result, schema = FileResult(), self.schema
        writer = SegmentSink(self.store if self.keeps else None, schema)

        def write(rows: Sequence[tuple[str, int]], arrays: list[pa.Array]) -> None:
            """`rows` says how many come from each file, in order."""
            progress(total := sum(count for _, count in rows))
            for name, count in rows:
                result.rows[name] += count
            # After a fault the others are still read, so that one more pass will do.
            if total and not (result.errors or result.evidence):
                if self.names_files:
                    arrays = [*arrays, pa.concat_arrays([pa.repeat(*own) for own in rows])]
                writer.write(pa.Table.from_arrays(arrays, schema=schema))

        with writer:
            for carry in self.carry:
                only = None if carry.names is None else (FILE_COLUMN, carry.names)
                for table in carried_rows(self.store, carry.data_file, schema, only, _conformed):
                    writer.write(table)
            for pieces in self._batches():
                if len(pieces) > 1 and self._read_together(pieces, result, write):
                    continue
                for piece in pieces:
                    try:
                        self._read(piece, result, write)
                    except BadFileError as error:
                        result.errors[piece.file.name] = str(error)
            if not (result.errors or result.evidence):
                result.data_file = writer.close()
        return result

    def _batches(self) -> Iterator[list[Piece]]:
        """Typing a small file costs more than reading it, so those come several at a time."""
        together = not (self.surveys or self.caster.options.date_format)

        def is_small(piece: Piece) -> bool:
            plain = is_plain_csv(piece.file.name, self.caster.options)
            known = piece.file.name in self.readings and self.readings[piece.file.name].whole
            return together and plain and not known and piece.file.size <= _SMALL_BYTES

        for small, group in groupby(self.pieces, is_small):
            pieces, size = list(group), _SMALL_FILES if small else 1
            yield from (pieces[at : at + size] for at in range(0, len(pieces), size))

    def _read_together(self, pieces: list[Piece], result: FileResult, write: _Write) -> bool:
        """Whether they are alike, and all fit. If not, nothing has been written."""
        found: list[tuple[str, Chunk]] = []
        try:
            for piece in pieces:
                name = piece.file.name
                result.rows[name] = 0
                with piece.opened(self.folder, self.caster.options) as (chunks, content):
                    found += [(name, chunk) for chunk in chunks()]
                result.contents[name] = content
            if len({(*c.table.column_names, c.spelling) for _, c in found}) != 1:
                return False
            table = pa.concat_tables(chunk.table for _, chunk in found).combine_chunks()
            whole = replace(found[0][1], table=table, lines=range(len(table)))
            arrays = self.caster.typed(found[0][0], whole, Reading())
        except (BadFileError, MisfitError):
            return False
        write([(name, len(chunk.table)) for name, chunk in found], arrays)
        return True

    def _read(self, piece: Piece, result: FileResult, write: _Write) -> None:
        name, options = piece.file.name, self.caster.options
        reading = self.readings.get(name) or Reading()
        result.rows[name] = 0
        with piece.opened(self.folder, options) as (chunks, result.contents[name]):
            try:
                if self.surveys:
                    raise MisfitError
                for chunk in chunks():
                    write([(name, len(chunk.table))], self.caster.typed(name, chunk, reading))
            except MisfitError:
                result.evidence[name] = survey(chunks(), options, self.caster.keys)


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return conformed(table, schema, column_key, _cast_kept)


def _cast_kept(array: pa.Array, target: pa.Field) -> pa.Array:
    try:
        return convert(
            cleaned(array) if array.type == pa.string() != target.type else array, target
        )
    except UnfitValueError as error:
        raise LoadError(
            f"rows that only the lake has do not fit: {cause_of(error)}. "
            "Change `types`, or take them out with `seg-assets drop --file`."
        ) from None
