"""Flags beat A2A_GATEWAY_* variables, which beat the YAML file."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.config.settings import Settings, normal_key
from gateway.protocol.text import printable

ENV_PREFIX = "A2A_GATEWAY_"


class ConfigError(Exception):
    """The settings cannot be used. The text names each place and cause, and never a value."""


def load_settings(file: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    from_file = {}
    if file:
        from gateway.config.yamlfile import read_yaml

        from_file = read_yaml(file)
    try:
        return Settings.model_validate(_merged(_merged(from_file, _variables()), flags or {}))
    except ValidationError as error:
        raise ConfigError("\n".join(printable(_described(problem)) for problem in error.errors())) from None


def _described(problem: Mapping[str, Any]) -> str:
    place = ".".join(str(step) for step in problem["loc"] if step != "[key]")
    cause = {"missing": "it is required", "model_type": "it must be a mapping", "tuple_type": "it must be a list"}.get(
        problem["type"], problem["msg"].removeprefix("Value error, ")
    )
    return f"{place}: {cause}" if place else cause


def _merged(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, Mapping)):
        return above
    merged = dict(below)
    spellings = {normal_key(key): key for key in below}
    for key, value in above.items():
        key = spellings.get(normal_key(key), key)
        merged[key] = _merged(merged.get(key), value)
    return merged


def _variables() -> dict[str, Any]:
    names = {name.upper().removeprefix(ENV_PREFIX) for name in os.environ if name.upper().startswith(ENV_PREFIX)}
    known = [key.upper() for key in Settings.model_fields]
    given = {name.partition("__")[0] for name in names}
    # Others are left alone: Kubernetes sets A2A_GATEWAY_PORT and more for a Service called a2a-gateway.
    for name in given.difference(known):
        if nearest := get_close_matches(name, known, n=1, cutoff=0.85):
            raise ConfigError(f"unknown variable {ENV_PREFIX}{name}; did you mean {ENV_PREFIX}{nearest[0]}?")
    if given.isdisjoint(known):
        return {}
    # It takes a third of the start-up time, so it is loaded only when there is something for it to read.
    from pydantic_settings import EnvSettingsSource

    class Source(EnvSettingsSource):
        def decode_complex_value(self, field_name: str, field: Any, value: Any) -> Any:
            is_json = value.lstrip().startswith(("{", '["', "[]", '[ "'))
            return super().decode_complex_value(field_name, field, value) if is_json else value

    model: Any = Settings
    try:
        return Source(model, False, ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True)()
    except ValueError as error:
        raise ConfigError(f"an {ENV_PREFIX}* variable holds broken JSON: {error}") from None
