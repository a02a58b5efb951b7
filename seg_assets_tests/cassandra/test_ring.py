from itertools import pairwise
from tempfile import TemporaryFile

from hypothesis import given, settings
from hypothesis import strategies as st

from seg_assets.core.slices import KeyRange
from seg_assets.modes.splitting import between
from seg_assets.sources.cassandra.cql_types import CqlType, decode_integer
from seg_assets.sources.cassandra.ring import RINGS, TokenIndex

seeded = settings(derandomize=True, deadline=None, database=None)
rings = st.sampled_from(list(RINGS.values()))


def tokens(ring, beyond=0):
    first, last = ring.minimum + 1 - beyond, ring.maximum + beyond
    ends = st.integers(first, first + 4) | st.integers(last - 4, last)
    return ends | st.integers(0, 2) | st.integers(first, last)


def selects(ring, bounds, token):
    """As a node does: the minimum as upper bound is the end of the ring."""
    if bounds is None:
        return False
    return bounds[0] < token and (token <= bounds[1] or bounds[1] == ring.minimum)


@seeded
@given(rings, st.data())
def test_any_edges_leave_no_gap_and_no_overlap_and_never_wrap(ring, data):
    edges = sorted(data.draw(st.lists(tokens(ring, beyond=2))))
    ranges = [b for piece in between(KeyRange(), edges) if (b := ring.bounds(piece))]

    assert (ranges[0][0], ranges[-1][1]) == (ring.minimum, ring.maximum)
    assert all(a[1] == b[0] for a, b in pairwise(ranges))
    assert all(after < last for after, last in ranges)


@seeded
@given(rings, st.data(), st.booleans())
def test_a_node_selects_just_the_tokens_of_a_range(ring, data, closed):
    start, stop = (data.draw(tokens(ring, beyond=2)) for _ in range(2))
    token = data.draw(tokens(ring))
    bounds = ring.bounds(KeyRange(start, stop, closed))

    assert selects(ring, bounds, token) == (start <= token < stop + closed)
    for bound in bounds or ():
        assert decode_integer(CqlType(ring.token_type).encode(bound)) == bound


@seeded
@given(rings, st.data(), st.integers(1, 8))
def test_a_token_index_cuts_between_partitions_and_counts_each_row_once(ring, data, n):
    rows = sorted(data.draw(st.lists(tokens(ring), max_size=40)))
    with TemporaryFile() as file:
        index = TokenIndex(ring, [rows[:3], [], rows[3:]], file)
        pieces = between(KeyRange(), index.every_nth(KeyRange(), n))
        counts = [index.count(piece) for piece in pieces]

    assert counts == [sum(selects(ring, ring.bounds(p), t) for t in rows) for p in pieces]
    assert sum(counts) == len(rows)
    if rows:
        assert 0 < min(counts) <= max(counts) < n + 2 * max(map(rows.count, rows))
    if len(set(rows)) == len(rows):
        assert set(counts[:-1]) <= {n}
