"""How an exported notebook finds its inputs."""

import pytest

from kit.errors import InputError
from kit.runs.kaggle.mounts import COMPETITION_SLUG, find_competition_data, find_model_dataset


@pytest.fixture
def input_root(tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_KAGGLE_INPUT", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("layout", ["", "competitions"])
def test_find_competition_data_supports_mount_layout(input_root, layout):
    directory = input_root / layout / COMPETITION_SLUG
    directory.mkdir(parents=True)
    (directory / "test.csv").touch()

    assert find_competition_data() == directory


@pytest.mark.parametrize("layout", ["", "datasets/alice"])
def test_find_model_dataset_supports_mount_layout(input_root, layout):
    directory = input_root / layout / "my-models"
    directory.mkdir(parents=True)
    (directory / "forecaster.json").touch()

    assert find_model_dataset("my-models") == directory


def test_find_competition_data_raises_if_not_attached(input_root):
    with pytest.raises(InputError, match="Attach the competition"):
        find_competition_data()


def test_find_model_dataset_raises_if_not_attached(input_root):
    with pytest.raises(InputError, match="Attach the dataset my-models"):
        find_model_dataset("my-models")
