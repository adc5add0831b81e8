"""The check that a user-defined feature does not depend on other buckets."""

import numpy as np
import pytest

import kit


def flag_outlying_returns(book):
    returns = book.log_return(book.bid_price1)
    return abs(returns) > 8 * np.nanstd(returns)


@pytest.mark.parametrize(
    "formula",
    [
        pytest.param(flag_outlying_returns, id="std"),
        pytest.param(lambda book: np.minimum(book.bid_size1, np.quantile(book.bid_size1, 0.9999)), id="quantile"),
        pytest.param(lambda book: book.ask_price1 == book.ask_price1.max(), id="max"),
        pytest.param(lambda book: np.roll(book.bid_price1, -1), id="roll"),
        pytest.param(lambda book: book.bid_size1 / book.bid_size1.mean(), id="mean"),
    ],
)
def test_leakage_check_rejects_dependence_on_other_buckets(market, formula):
    feature = kit.book_feature(name="leaking")(formula)

    with pytest.raises(kit.InputError, match="neighbouring buckets"):
        kit.build_features(kit.DataFolder(market), [feature])


def test_leakage_check_tolerates_rounding_error(market):
    @kit.book_feature(stats=["first"])
    def cumulative_return(book):
        total = np.cumsum(np.nan_to_num(book.log_return(book.bid_price1)))
        return total - book.per_bucket("first", total)

    table = kit.build_features(kit.DataFolder(market), [cumulative_return])

    assert (table == 0).all(axis=None)
