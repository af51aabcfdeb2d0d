"""The generated reference pages, and the help texts that they contain."""

import pytest
from support import run_cli

from pipeline import cli
from scripts import generate_docs


def test_the_generated_pages_are_current():
    for path, expected_content in generate_docs.render_pages().items():
        assert path.read_text("utf-8") == expected_content, f"{path} is outdated. Run `make docs`."


@pytest.mark.parametrize(
    "expected_row",
    [
        "| `train.epochs` | number, integer, `auto` | > 0, ≤ 10,000 | `auto` | `2` |",
        "| `model.straighten` | number, list, `auto` | ≥ 0, ≤ 0.5 | `auto` | `0.0` |",
        "| `train.schedule` | choice | `linear`, `exponential` | `linear` |  |",
        "| `ensemble.pseudo_labels` | number, null | > 0, ≤ 1 | `null` |  |",
    ],
)
def test_a_param_row_has_the_type_the_range_and_both_defaults(expected_row):
    assert expected_row in generate_docs.render_params_page()


def test_help_does_not_truncate_the_command_summaries():
    _, command_list = run_cli("--help").split("Commands:")
    assert "..." not in command_list


def test_every_documented_option_is_in_the_help_of_its_command():
    _, *sections = generate_docs.render_commands_page().split("\n## ")
    assert len(sections) == len(cli.app.registered_commands)
    for name, *lines in map(str.splitlines, sections):
        help_text = run_cli(name, "--help")
        flags = [line.split()[1].strip("`,") for line in lines if line.startswith("| `--")]
        assert all(flag in help_text for flag in flags), name
