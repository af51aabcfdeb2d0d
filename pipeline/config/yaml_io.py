"""Reading YAML files, and writing params.yaml."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedSeq, SafeConstructor, YAMLError

from pipeline import files
from pipeline.config.params import SECTION_CLASSES, Params, merge_augment_sections
from pipeline.errors import ConfigError

COMMENT_COLUMN = 34
MAX_LINE_WIDTH = 4096  # prevents line folding


class _NoTimestampConstructor(SafeConstructor):
    """Reads a date such as 2027-13-45 as a string, so that the error can name its key."""


_NoTimestampConstructor.add_constructor(
    "tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str
)


def read_yaml(path: Path, keep_comments: bool = False) -> Any:
    """Read a file as YAML 1.2, in which `1e-05` is a number. An empty file is an empty mapping.

    Raises:
        ConfigError: If the file is not valid YAML.
    """
    yaml = YAML(typ="rt" if keep_comments else "safe", pure=True)
    if not keep_comments:
        yaml.Constructor = _NoTimestampConstructor
    try:
        return yaml.load(path) or {}
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", "it is not UTF-8 text")
        raise ConfigError(f"{location}: not valid YAML: {problem}.") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid YAML: {error}.") from None


def dump_yaml(document: object) -> bytes:
    """Serialize `document`, writing None as `null`."""
    yaml = YAML()
    yaml.width = MAX_LINE_WIDTH
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    buffer = io.BytesIO()
    yaml.dump(document, buffer)
    return buffer.getvalue()


def update_params_file(path: Path, values: Mapping[str, Any]) -> str:
    """Set `values` by dotted name in a params.yaml, keeping its comments.

    Returns:
        A description of the changes, with one line per changed param.
    """
    document = read_yaml(path, keep_comments=True)
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: expected a mapping with `key: value` lines.")
    if isinstance(document.get("augment"), list):
        document["augment"] = merge_augment_sections(read_yaml(path)["augment"])
    changes = []
    for name, value in values.items():
        section_name, key = name.split(".")
        section = document.setdefault(section_name, {})
        if not isinstance(section, dict):
            reason = "expected a mapping with `key: value` lines"
            raise ConfigError(f"{path}: {section_name} is {section!r}: {reason}.", section_name)
        old_value = section.get(key)
        if old_value != value:
            section[key] = _convert_to_flow_style(value)
            changes.append(f"  {name}: {old_value} -> {value}")
    files.write_bytes(path.resolve(), dump_yaml(document))
    return "\n".join([f"Changed in {path}:", *changes]) if changes else "Nothing to change."


def render_params_file(params: Params) -> bytes:
    """Return the content of a params.yaml that has every key with its comment."""
    sections = []
    for section_name, section_class in SECTION_CLASSES.items():
        lines = [f"{section_name}:"]
        for key, value in params.get_section(section_name).items():
            entry = "  " + dump_yaml({key: value}).decode().strip()
            comment = section_class.model_fields[key].description
            lines.append(f"{entry:{COMMENT_COLUMN - 1}} # {comment}")
        sections.append("\n".join(lines) + "\n")
    return "\n".join(sections).encode()


def _convert_to_flow_style(value: Any) -> Any:
    """Make a list stay on its key's line, before the comment."""
    if not isinstance(value, list):
        return value
    sequence = CommentedSeq(value)
    sequence.fa.set_flow_style()
    return sequence
