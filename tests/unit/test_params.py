"""Reading and validating params.yaml."""

from pathlib import Path

import pytest
from support import PARAMS_PATH, REPOSITORY_ROOT, load_params, run_cli, run_cli_expecting_error

from pipeline.config import presets, yaml_io
from pipeline.config.params import validate_config
from pipeline.config.schema import AugmentConfig
from pipeline.errors import ConfigError

pytestmark = pytest.mark.usefixtures("workspace")


def test_a_new_params_file_has_every_default_with_a_comment():
    params = load_params()
    assert params == presets.load_preset("default")
    entries = [line for line in PARAMS_PATH.read_text().splitlines() if line.startswith(" ")]
    assert len(entries) == len(params.values)
    assert all(" # " in line and "# None" not in line for line in entries)


def test_the_order_of_the_keys_does_not_affect_the_params():
    expected_values = list(load_params().values.items())
    document = yaml_io.read_yaml(PARAMS_PATH)
    reversed_sections = {name: dict(reversed(keys.items())) for name, keys in document.items()}
    PARAMS_PATH.write_bytes(yaml_io.dump_yaml(reversed_sections))
    assert list(load_params().values.items()) == expected_values


def test_a_new_params_file_equals_the_repositorys():
    assert PARAMS_PATH.read_text() == (REPOSITORY_ROOT / PARAMS_PATH).read_text()


@pytest.mark.parametrize(
    ("text", "parameter", "message_fragment"),
    [
        ("train: {epoch: 3}", "train.epoch", "train.epochs?"),
        ("trian: {epochs: 3}", "trian.epochs", "train.epochs?"),
        ("train: {epochs: 0}", "train.epochs", "is 0"),
        ("train: {epochs: true}", "train.epochs", "is True"),
        ("train: {learning_rate: .nan}", "train.learning_rate", "is nan"),
        ("train: {optimizer: lion}", "train.optimizer", "'muon', 'adam'"),
        ("train: 3", "train", "is 3"),
        ("validation: {folds: 1}", "validation.folds", "0, or 2 or more"),
        ("data: {source: 'kaggle:../x'}", "data.source", "kaggle:COMPETITION"),
        ("model: {architecture: 32X3-10}", "model.architecture", "'32X3'"),
        ("train:\n  epochs: 3\n  epochs: 4", None, "line 3"),
        ("model: {architecture: [32C3-10, 32X3-10]}", "model.architecture", "'32X3'"),
        ("model: {architecture: []}", "model.architecture", "is []"),
        ("augment: {zoom: [0.1, 2]}", "augment.zoom", "is 2"),
        ("augment: [{zoom: 0.1}, {zom: 0.2}]", "augment.zom", "unknown key"),
        ("augment: [3]", "augment", "is [3]"),
        ("train: {epochs: 2027-13-45}", "train.epochs", "is '2027-13-45'"),
        ("train: {epochs: 1000000000}", "train.epochs", "is 1000000000"),
        ("train: {epochs: !!int x}", None, "not valid YAML"),
        ("train: {optimizer: auto}", "train.optimizer", "is 'auto'"),
        ("augment: {zoom: [auto, 0.1]}", "augment.zoom", "is ['auto', 0.1]"),
        ("[1, 2]", None, "`key: value`"),
        ("train: [", None, "not valid YAML"),
    ],
)
def test_invalid_params_are_rejected_before_any_output(text, parameter, message_fragment):
    PARAMS_PATH.write_text(text)
    output = run_cli_expecting_error(ConfigError, "fetch", parameter=parameter)
    assert message_fragment in output
    assert not Path("derived").exists()


def test_the_error_for_a_config_that_is_not_a_mapping_has_no_parameter():
    with pytest.raises(ConfigError, match=r"config\.yaml") as error:
        validate_config(AugmentConfig, [1, 2], "config.yaml")
    assert error.value.parameter is None


def test_scientific_notation_as_dvc_writes_it_is_a_number():
    PARAMS_PATH.write_text("train: {learning_rate: 1e-05}")
    assert load_params().values["train.learning_rate"] == 0.00001


@pytest.mark.parametrize(
    "section", ["{rotation: [5, 10], zoom: [0.15, 0.3]}", "[{rotation: 5}, {zoom: 0.3}]"]
)
def test_augment_accepts_a_section_of_lists_or_a_list_of_sections(section):
    PARAMS_PATH.write_text(f"augment: {section}")
    member_sections = map(load_params().get_member_sections, range(3))
    configs = [augment_config for _, augment_config, _ in member_sections]
    first, second = AugmentConfig(rotation=5), AugmentConfig(zoom=0.3)
    assert configs == [first, second, first]
    run_cli("use", "default")
    assert load_params() == presets.load_preset("default")
