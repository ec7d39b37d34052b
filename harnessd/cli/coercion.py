"""Convert valid command-line values without pydantic.

typer builds a pydantic TypeAdapter for each parameter that is not a boolean flag, even an omitted
one, which nearly doubles the start-up time. Only a value that fails here reaches that adapter, so
typer still writes every usage error. This overrides the undocumented `get_runtime_param`, which is
why pyproject.toml limits typer to one minor release.
"""

import os
from pathlib import Path
from typing import Any, get_args, get_origin

from typer.core import TyperArgument, TyperOption

_VALIDATOR_OPTIONS = ("parser", "pattern", "min_length", "max_length", "gt", "lt", "path_type")


def defer_pydantic_import() -> None:
    """Patch typer to convert parameters with `_ParameterCoercer`, deferring pydantic.

    The patch also applies to the parameters that typer adds itself.
    """
    parameter_class: Any
    for parameter_class in (TyperArgument, TyperOption):
        parameter_class.get_runtime_param = _ParameterCoercer


class _ParameterCoercer:
    """An implementation of typer's `RuntimeParam` interface."""

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        if value is None:
            return None
        try:
            return _convert_value(value, param.type_descriptor.validation_annotation, param)
        except ValueError:
            base_class: Any = type(param).__base__
            adapter = base_class.get_runtime_param(param)
            return adapter.coerce(value, param=param, ctx=ctx)


def _convert_value(value: Any, annotation: Any, parameter: Any) -> Any:
    """Convert `value` to the type `annotation` without importing pydantic.

    Raise ValueError if `value` or `parameter` requires typer's own validation.
    """
    if get_origin(annotation) is list and isinstance(value, list | tuple):
        return [_convert_value(item, get_args(annotation)[0], parameter) for item in value]
    options = parameter.type_descriptor.parameter_info
    if not any(getattr(options, name) is not None for name in _VALIDATOR_OPTIONS):
        if annotation in (str, bool) and isinstance(value, annotation):
            return value
        if annotation in (int, float) and _is_number_in_range(number := annotation(value), options):
            return number
        if annotation is Path and _is_accepted_path(value, options):
            return Path(value)
    raise ValueError(f"{value!r} needs typer's validation as {annotation}")


def _is_number_in_range(number: float, options: Any) -> bool:
    meets_minimum = options.min is None or number >= options.min
    return meets_minimum and (options.max is None or number <= options.max)


def _is_accepted_path(path: str | Path, options: Any) -> bool:
    """Return whether typer would accept `path`: by default, if it is readable or absent."""
    if options.exists or options.writable or options.resolve_path:
        return False
    is_readable = os.access(path, os.R_OK) or not os.path.exists(path)
    return bool(options.file_okay and options.dir_okay and is_readable)
