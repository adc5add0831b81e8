import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.runs.params import flatten_params
from kit.runs.schema import DataParams
from kit.runs.volatility import VolatilityRun
from kit.runs.workspace import DEFAULT_WORKSPACE, Workspace


@pytest.fixture
def load_text(tmp_path, market):
    """A function that loads text as a params file, and validates it as a run does."""

    def load(text, *changes, encoding="utf-8"):
        (tmp_path / "mine.yml").write_bytes(text.encode(encoding))
        params = kit.load_params(tmp_path / "mine.yml", changes=changes)
        local_settings = {"data_dir": market, "out_dir": tmp_path / "run", "data": DataParams()}
        VolatilityRun(params.model_copy(update=local_settings), Workspace(tmp_path)).check()
        return params

    return load


@pytest.mark.parametrize("path", sorted(DEFAULT_WORKSPACE.glob("params/*.yml")), ids=lambda path: path.name)
def test_shipped_params_are_valid(path):
    params = kit.load_params(path)

    assert params.name == path.stem
    if params.study != "dividends":
        assert kit.recipe(path).features


def test_extends_merges_sections_and_changes_take_precedence(load_text):
    text = "extends: clusters.yml\nmodel:\n  lightgbm: {lambda_l1: 1e-3}"

    params = load_text(text, "folds.count=3", "data.sources=[trade,extra]")

    assert params.model.lightgbm["lambda_l1"] == 0.001
    assert params.model.lightgbm["num_leaves"] == 31
    assert params.name == "mine"
    assert params.folds.count == 3
    assert params.data.sources == ["trade", "extra"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_params_accepts_windows_encodings_and_any_case(load_text, encoding):
    text = "# Title\r\n\r\nExtends: baseline\r\nFOLDS:\r\n  Kind: Rows\r\nmodel:\r\n"

    assert load_text(text, encoding=encoding) == load_text("extends: baseline.yml\nfolds: {kind: rows}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fodls: {count: 3}", "unknown key 'fodls'. Did you mean 'folds'"),
        ("folds: {cuont: 3}", "unknown key 'folds.cuont'. Did you mean 'count'"),
        ("model: {lightgbm: {num_leafs: 3}}", "model.lightgbm.num_leafs'. Did you mean 'num_lea"),
        ("model: {use: [mlp], mlp: {networks: 0}}", "model.mlp.networks is 0"),
        ("model: {loss: rmspe}", "Write `loss` at the top level"),
        ("model: {use: [moss]}", "Choose from: catboost"),
        ("model: {use: [xgboost], xgboost: {missing: 0}}", "unknown key 'model.xgboost.missing'"),
        ("model: lightgbn", "Did you mean 'lightgbm'"),
        ("model: nowhere.Model", "needs the module nowhere"),
        ("model: sklearn.linear_model.Rigde", "Did you mean 'Ridge'"),
        ("steps: [tau, Tau]", "same name twice"),
        ("steps: [market]", "reads the columns of relative"),
        ("features: [forecast, json.loads]", "is not a feature"),
        ("model: {lightgbm: {n_estimators: 9}}", "model.rounds"),
        ("model: {use: [mlp], mlp: {epoch: 3}}", "Did you mean 'epochs'"),
        ("steps: [taus]", "Did you mean 'tau'"),
        ("folds: {count: 1}", "folds.count is 1"),
        ("folds: {kind: walk}", "folds.kind: there is no 'walk'"),
        ("seed: 1\nSeed: 2", "line 2: 'seed' is given twice"),
        ("a: &a [1]\nb: *a", "aliases are not supported"),
        ("a: " + "[" * 600 + "]" * 600, "nested too deeply"),
        ("#" * 200_000, "over the limit of 100,000 bytes"),
        ("folds:\n\tcount: 3", "line 2.*indent with spaces"),
        ("extends: baselin.yml", "Did you mean 'baseline.yml'"),
        ("- 1", "key: value"),
    ],
    ids=lambda value: value[:25],
)
def test_invalid_params_error_names_cause(load_text, text, message):
    with pytest.raises(kit.InputError, match=message):
        load_text(text)


def test_extends_cycle_is_rejected(load_text, tmp_path):
    (tmp_path / "other.yml").write_text("extends: mine.yml")

    with pytest.raises(kit.InputError, match="cycle"):
        load_text("extends: other.yml")


SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "seed": st.integers(0, 999),
        "folds.count": st.integers(2, 9),
        "model.jitter": st.sampled_from([0.0, 1e-7, 0.25]),
        "model.use": st.sampled_from([["linear"], ["lightgbm", "mlp"]]),
        "model.lightgbm.lambda_l2": st.sampled_from([1e-5, 3, 2.5]),
        "data.simulate.times": st.booleans(),
    },
)
YAML_TOKENS = [*"{}[]:,-?*&!# \n\t'1", "model", "steps", "extends", "study", "use", "null", ": "]


def nest_dotted_keys(values, change_case):
    nested = {}
    for dotted_key, value in values.items():
        *section_names, key = map(change_case, dotted_key.split("."))
        section = nested
        for name in section_names:
            section = section.setdefault(name, {})
        section[key] = value
    return nested


def load_flattened(path, changes=()):
    return flatten_params(kit.load_params(path, changes=changes).get_result_settings())


@settings(max_examples=40)
@given(
    layers=st.tuples(SETTINGS, SETTINGS, SETTINGS),
    change_case=st.sampled_from([str.lower, str.upper, str.title]),
    flow_style=st.sampled_from([None, False]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_last_value_of_key_wins_in_any_file_format(tmp_path, layers, change_case, flow_style, encoding, newline):
    parent_values, child_values, changes = layers
    for name, extends, values in [("parent", "forecast", parent_values), ("child", "parent", child_values)]:
        content = {"extends": extends} | nest_dotted_keys(values, change_case)
        text = yaml.safe_dump(content, default_flow_style=flow_style)
        (tmp_path / f"{name}.yml").write_text(text, encoding, newline=newline)
    assignments = [f"{change_case(key)}={value}" for key, value in changes.items()]

    expected = load_flattened("forecast") | parent_values | child_values | changes
    assert load_flattened(tmp_path / "child.yml", changes) == expected
    assert load_flattened(tmp_path / "child.yml", assignments) == expected


@settings(max_examples=150)
@given(st.lists(st.sampled_from(YAML_TOKENS)))
def test_load_params_returns_params_or_names_file_for_any_text(tmp_path, tokens):
    (tmp_path / "mine.yml").write_text("".join(tokens))

    try:
        params = kit.load_params(tmp_path / "mine.yml")
    except kit.InputError as error:
        assert "mine.yml" in str(error)
    else:
        assert params.study == "volatility"
