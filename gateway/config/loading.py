"""Loads the settings. Flags override A2A_GATEWAY_* variables, which override the YAML file."""

import os
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.config.errors import ConfigError
from gateway.config.settings import Limits, Settings, agent_key, normal_key
from gateway.protocol.text import printable

ENV_PREFIX = "A2A_GATEWAY_"
# Kubernetes sets these for every Service whose name is, or starts with, a2a-gateway.
_KUBERNETES_VARIABLE = re.compile(r"(?:^|_)(?:PORT(?:_\d+_\w+)?|SERVICE_HOST|SERVICE_PORT_\w+)$")
# These replace pydantic's messages, which speak of Python's types. The keys are pydantic's error types.
_CAUSES = {
    "missing": "it is required",
    "greater_than": "it must be more than {gt:g}",
    "greater_than_equal": "it must be at least {ge:g}",
    "less_than_equal": "it must be at most {le:g}",
    "literal_error": "it must be {expected}",
    "value_error": "{error}",
    "model": "it must be a mapping",
    "dict": "it must be a mapping",
    "tuple": "it must be a list",
    "bool": "it must be true or false",
    "int": "it must be a whole number, with no unit",
    "float": "it must be a number, with no unit",
    "path": "it must be the path of a file",
}


def load_settings(file: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    from_file = {}
    if file:
        from gateway.config.yamlfile import read_yaml

        from_file = read_yaml(file)
    # A variable's name has no case and no hyphen, so it is matched loosely. A flag names its agent exactly.
    given = _merged(_merged(from_file, _variables(), normal_key), flags or {}, agent_key)
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise ConfigError("\n".join(printable(_described(problem)) for problem in error.errors())) from None


def _described(problem: Mapping[str, Any]) -> str:
    place = ".".join(str(step) for step in problem["loc"] if step != "[key]")
    cause = _CAUSES.get(problem["type"]) or _CAUSES.get(problem["type"].partition("_")[0])
    cause = cause.format_map(problem.get("ctx", {})) if cause else problem["msg"]
    return f"{place}: {cause}" if place else cause


def _merged(below: Any, above: Any, same_agent: Callable[[object], object], place: object = None) -> Any:
    """Mappings are merged key by key. Anything else, a list too, is replaced."""
    if not (isinstance(below, dict) and isinstance(above, Mapping)):
        return above
    same = same_agent if place == "agents" else normal_key
    merged, spellings = dict(below), {same(key): key for key in below}
    for key, value in above.items():
        spelled = spellings.get(same(key), key)
        merged[spelled] = _merged(merged.get(spelled), value, same_agent, key)
    return merged


def _variables() -> dict[str, Any]:
    names = {name.upper().removeprefix(ENV_PREFIX) for name in os.environ if name.upper().startswith(ENV_PREFIX)}
    known = {key.upper(): key.upper() for key in Settings.model_fields}
    limits = {
        f"{part}{key}".upper(): f"LIMITS__{key}".upper() for key in Limits.model_fields for part in ("", "limits_")
    }
    given = {name.partition("__")[0] for name in names if not _KUBERNETES_VARIABLE.search(name)}
    # Only a likely typo is an error, because users have variables of their own, such as A2A_GATEWAY_URL.
    meant = known | limits | {"CONFIG": "CONFIG"}
    for name in sorted(given.difference(known, ["CONFIG"])):
        if nearest := get_close_matches(name, meant, n=1, cutoff=0.85):
            raise ConfigError(f"unknown variable {ENV_PREFIX}{name}; did you mean {ENV_PREFIX}{meant[nearest[0]]}?")
    if given.isdisjoint(known):
        return {}
    # This import takes a third of the start-up time, so it happens only if a known variable is set.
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
