"""The short cuts for many rows give what the plain ways give."""

import numpy as np
import pandas as pd
import pytest

from recbole_conf.data.events import Events
from recbole_conf.data.files import values, writing
from recbole_conf.data.pairs import PairSet, are_repeated, grouping_order


@pytest.mark.parametrize("size", [0, 1, 500])
def test_rows_are_grouped_and_found_repeated_as_by_numpy_and_pandas(size):
    users, items = np.random.default_rng(0).integers(0, 30, (2, size)).astype(np.int8)
    np.testing.assert_array_equal(grouping_order(users), np.argsort(users, kind="stable"))
    expected = pd.DataFrame({0: users, 1: items}).duplicated(keep=False)
    np.testing.assert_array_equal(are_repeated(users, items), expected)


def test_pairs_of_32_bit_ids_stay_apart_where_their_keys_need_more():
    users, items = np.array([[1, 65_537, 999_999], [7, 7, 65_535]], np.int32)
    assert not are_repeated(users, items).any()
    first, rest = (PairSet(users[rows], items[rows], (10**6, 2**16)) for rows in (slice(2), slice(1, 3)))
    both = first | rest
    assert (both.users.tolist(), both.items.tolist()) == (users.tolist(), items.tolist())
    assert rest.contains(users, items).tolist() == [False, True, True]


@pytest.mark.parametrize("users", [[3, 3, 1, 4, 4, 4], [3, 4, 1, 4, 3, 4]])
def test_a_history_is_the_users_events_in_order_wherever_they_stand(users):
    users, items = np.array(users), np.arange(6, 0, -1)
    rows, had = Events(users, items, None, None, (6, 7)).queries(np.arange(6)).history.had()
    assert [had[rows == user].tolist() for user in range(6)] == [
        items[users == user].tolist() for user in range(6)
    ]


def test_ids_that_are_coded_block_by_block_are_the_same_texts():
    blocks = [pd.Series([3, 1, 3]), pd.Series([1.0, np.nan, 2.5]), pd.Series([" 3", "03", "", None, "a"])]
    codebook = values.Codebook()
    found = codebook.categorical(pd.concat(map(codebook.codes, blocks)))
    assert found.add_categories("-").fillna("-").tolist() == [
        "3",
        "1",
        "3",
        "1",
        "-",
        "2.5",
        "3",
        "03",
        "-",
        "-",
        "a",
    ]


@pytest.mark.parametrize("odd", ["plain, é", "a\tb", 'a"b', "a\nb", " a ", None])
@pytest.mark.parametrize("kind", ["category", "string", object])
def test_a_table_is_written_as_pandas_writes_it(monkeypatch, odd, kind):
    monkeypatch.setattr(writing, "_ROWS_AT_ONCE", 3)
    numbers = [1.0, np.nan, 0.1, 0.0, -0.0, 1e-7, 1e22]
    table = pd.DataFrame(
        {
            "id": pd.Series(["1", "02", "1", "x", odd, "1", "y"], dtype=kind),
            "double": numbers,
            "single": np.float32(numbers),
            "whole": np.arange(7) * 10**17,
        }
    )
    generator = np.random.default_rng(0)
    sizes = np.r_[
        10.0 ** generator.uniform(-9, 18, 5000), 10.0 ** np.arange(-6, 8), np.nextafter([1e-4, 1e6], 0)
    ]
    wide = pd.DataFrame({"double": sizes, "single": -sizes.astype(np.float32), "flag": sizes > 1})
    for part in (table, table[:0], table[["double"]], wide):
        expected = part.to_csv(sep="\t", index=False, lineterminator="\n").encode()
        assert b"".join(writing.table_blocks(part)) == expected
