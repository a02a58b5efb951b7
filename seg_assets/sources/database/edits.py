"""Work out how to turn rows that the lake has into those that the source has now.

Only the rows that the lake lacks are fetched. An edit may be applied only if it adds up to the
count and the fingerprint of the survey.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seg_assets.core.errors import RejectedError
from seg_assets.core.protocols import ProofReader, Rows, Tally
from seg_assets.lake.digest import Words
from seg_assets.lake.proofs import split_proofs, with_proofs
from seg_assets.lake.row_sorter import RowSorter
from seg_assets.sources.database.proof_matching import SHORT_PREFIX, WHOLE_PROOF, Matching, match

MOST_FETCHED_SHARE = 0.5


@dataclass(frozen=True)
class Edit:
    """The stale rows to take out of some stored ones, and the fetched rows to put in."""

    proofs: Words
    """Those of the stored rows."""
    matching: Matching
    sorter: RowSorter
    label: int

    def fetched(self) -> Iterator[tuple[pa.Table, Words]]:
        for table, proofs in map(split_proofs, self.sorter.tables(self.label)):
            # The fetch also gives the rows with a prefix that only another segment wanted.
            is_wanted = self.matching.is_wanted(proofs)
            yield table.filter(is_wanted), proofs[is_wanted]

    def new_proofs(self) -> Iterator[Words]:
        """Those of the rows that stay, and then those of the fetched ones."""
        yield self.proofs[~self.matching.stale]
        yield from (proofs for _, proofs in self.fetched())

    def adds_up_to(self, tally: Tally) -> bool:
        total = Tally(0, 0)
        for proofs in self.new_proofs():
            total = total.plus(len(proofs), int(proofs.sum()))
        return total == tally

    def marked(
        self, tables: Iterable[pa.Table], start: int, rows: int
    ) -> Iterator[tuple[pa.Table, NDArray[np.bool_]]]:
        """These parts of the stored rows from `start` on, each with a mask of its stale rows."""
        seen = start
        for table in tables:
            yield table, self.matching.stale[seen : (seen := seen + len(table))]
        if seen != start + rows:
            raise ValueError("there are not as many rows as proofs")

    def applied_to(self, tables: Iterable[pa.Table]) -> Iterator[Rows]:
        """The rows that the source has now, given all the stored ones."""
        seen = 0
        for table, stale in self.marked(tables, 0, len(self.proofs)):
            proofs = self.proofs[seen : (seen := seen + len(table))]
            yield Rows(table.filter(~stale), proofs=proofs[~stale])
        for table, proofs in self.fetched():
            yield Rows(table, proofs=proofs)


@contextmanager
def edit_of_table(
    open_reader: Callable[[], AbstractContextManager[ProofReader]],
    proofs: Words | None,
    tally: Tally,
    progress: Callable[[int], None],
) -> Iterator[Edit | None]:
    """The edit for a whole table, whose label is 0, if there is one that adds up."""
    for bits in (SHORT_PREFIX, WHOLE_PROOF):
        if proofs is None:
            break
        with RowSorter([0]) as sorter:
            edits = {}
            with suppress(RejectedError), open_reader() as reader:  # a whole read may yet work
                edits = fetch_edits(reader, {0: proofs}, {0: tally}, bits, sorter, progress)
            if not edits:
                break
            if edits[0].adds_up_to(tally):
                yield edits[0]
                return
    yield None


def fetch_edits(
    reader: ProofReader,
    proofs: Mapping[int, Words],
    tallies: Mapping[int, Tally],
    bits: int,
    sorter: RowSorter,
    progress: Callable[[int], None],
) -> dict[int, Edit]:
    """An edit for each label's stored proofs, unless most of the source's rows are new."""
    listed, edits = reader.list_prefixes(bits), {}
    for label in sorted(proofs.keys() & listed.keys()):
        matching = match(proofs[label], listed.pop(label), bits)
        if matching.wanted_rows <= MOST_FETCHED_SHARE * tallies[label].rows:
            edits[label] = Edit(proofs[label], matching, sorter, label)
    if bits < WHOLE_PROOF and any(edit.matching.may_miss for edit in edits.values()):
        remaining = {label: proofs[label] for label in edits}
        return fetch_edits(reader, remaining, tallies, WHOLE_PROOF, sorter, progress)

    def add(rows: Rows) -> None:
        assert rows.proofs is not None
        labels = np.full(len(rows.table), min(proofs)) if rows.labels is None else rows.labels
        sorter.add(with_proofs(rows.table, rows.proofs), labels)
        progress(len(rows.table))

    if wanted := [edit.matching.wanted for edit in edits.values() if edit.matching.wanted_rows]:
        reader.fetch(np.unique(np.concatenate(wanted)), add)
    return edits
