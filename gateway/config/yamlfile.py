"""Reads the YAML file, fills in its ${VAR} references, and makes its paths absolute."""

import os
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from gateway.config.errors import ConfigError
from gateway.config.settings import normal_key
from gateway.config.values import FILE_REFERENCE, quoted_key

_PATH_KEYS = frozenset({"card_file", "ca_file", "cert_file", "key_file", "signing_keys"})
_TAG = "tag:yaml.org,2002:"
_MERGE = _TAG + "merge"


class _Loader(yaml.SafeLoader):
    """Reads every scalar as text, since YAML's guesses turn the key 0123 into 83, and refuses a repeated key."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (_MERGE, _TAG + "null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors: ClassVar = {
        tag: yaml.SafeLoader.yaml_constructors[tag]
        for tag in (None, *(_TAG + t for t in ("str", "seq", "map", "null")))
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    raise ConfigError(f"line {key.start_mark.line + 1}: {quoted_key(key.value)} is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        content = file.read_bytes()
        # Text from web pages has no-break spaces. YAML reads them as letters, which can move a key to another level.
        if pasted := re.search(rb"(?m)(?:^ *|^[^#\n]*:)\xc2\xa0", content):
            line = content.count(b"\n", 0, pasted.end()) + 1
            raise ConfigError(f"{file} has a no-break space in line {line}; replace it with a plain space")
        document = yaml.load(content, _Loader)
        if document is not None and type(document) is not dict:
            raise ConfigError(f"{file} must hold a mapping of settings, such as `listen: 127.0.0.1:8080`")
        settings: dict[str, Any] = _resolved(document or {}, "", file.absolute().parent)
    except OSError as error:
        raise ConfigError(f"{file} cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{file} is not YAML at {_described(error)}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file} is not UTF-8 text") from None
    except RecursionError:
        raise ConfigError(f"{file} is nested too deeply, or refers to itself") from None
    return settings


def _described(error: yaml.MarkedYAMLError) -> str:
    """Describe a syntax error. PyYAML's own message quotes the line, aliases and tags, which may be secrets."""
    mark, problem = error.problem_mark, ", ".join(filter(None, (error.context, error.problem)))
    if re.search(r"alias|anchor|\btag\b", problem):
        problem = 'a value that starts with *, & or ! needs quotes, as in "*.svc"'
    return f"line {mark.line + 1}, column {mark.column + 1}: {problem}" if mark else f"its end: {problem}"


def _resolved(value: Any, place: str, folder: Path) -> Any:
    if type(value) is dict:
        return {key: _resolved(item, f"{place}.{key}".lstrip("."), folder) for key, item in value.items()}
    if type(value) is list:
        return [_resolved(item, place, folder) for item in value]
    if type(value) is not str or not value.strip():
        return value

    def variable(match: re.Match[str]) -> str:
        if not match[1]:
            raise ConfigError(f"{place}: a reference is written ${{NAME}}, with no default")
        if not (found := os.environ.get(match[1], "").strip()):
            raise ConfigError(f"{place}: the variable {match[1]} is not set, or is empty")
        return found

    text = re.sub(r"\$\{(?:\s*(\w+)\s*\})?", variable, value.strip())
    if normal_key(place.rpartition(".")[2]) in _PATH_KEYS:
        return str(folder / text.removeprefix(FILE_REFERENCE))
    if text.startswith(FILE_REFERENCE):
        return FILE_REFERENCE + str(folder / text.removeprefix(FILE_REFERENCE).strip())
    return text
