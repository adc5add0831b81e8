"""The ids and titles of exports."""

import pytest

from kit.runs.kaggle.listing import make_listing


@pytest.mark.parametrize("name", ["x", "波动", "a very_long.name " * 5])
def test_make_listing_derives_valid_defaults_from_any_name(name, monkeypatch):
    monkeypatch.setenv("KAGGLE_USERNAME", "alice")

    listing = make_listing(None, None, name)

    assert make_listing(f"alice/{listing.slug}", listing.title, "") == listing
    assert len(listing.build_dataset_metadata()["title"]) == len(listing.dataset_slug)
    assert 6 <= len(listing.dataset_slug) <= 50
