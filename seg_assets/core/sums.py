"""Add up row hashes by label. A sum does not depend on the order of the rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


def sums_by_label(
    labels: NDArray[np.int64], hashes: NDArray[np.uint64]
) -> Iterator[tuple[int, int, int]]:
    """Each label, its number of rows, and their sum modulo 2**64."""
    distinct, positions, counts = np.unique(labels, return_inverse=True, return_counts=True)
    totals = np.zeros(len(distinct), np.uint64)
    np.add.at(totals, positions, hashes)
    return zip(distinct.tolist(), counts.tolist(), totals.tolist(), strict=True)
