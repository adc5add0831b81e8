"""Exploratory summaries of features."""

import kit
from kit.features import book
from kit.features.survey import find_declared_features


def test_find_declared_features_returns_each_user_feature_once():
    user_feature = kit.book_feature(name="bid_size")(lambda rows: rows.bid_size1)
    variables = {"x": user_feature, "_": user_feature, "wap": book.wap1, "count": 3}

    assert find_declared_features(variables, "book") == [user_feature]
