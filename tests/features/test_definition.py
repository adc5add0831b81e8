"""The validation of a feature's arguments."""

import pytest

import kit


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"name": "size", "stats": ["maen"]}, "Did you mean 'mean'"),
        ({"name": "size", "stats": []}, "empty `stats`"),
        ({"name": "size", "last": [0.5]}, r"last=\[0.5\]"),
        ({"name": "size", "share": [2]}, r"share=\[2\]"),
        ({}, "'<lambda>' is not a valid feature name"),
    ],
)
def test_book_feature_rejects_invalid_arguments(arguments, expected_message):
    with pytest.raises(kit.InputError, match=expected_message):
        kit.book_feature(**arguments)(lambda book: book.bid_size1)
