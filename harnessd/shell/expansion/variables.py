"""Look up assigned, inherited and special variables."""

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource, collect_sources
from harnessd.shell.expansion.field_splitting import DEFAULT_SEPARATORS
from harnessd.shell.state import CWD, ShellState, ShellVariable

# Greater than any real process ID. It is constant, so `tmp.$$` always names the same file.
_PROCESS_ID = "4194305"


def look_up_variable(
    name: str, state: ShellState, paths: ProjectPaths | None, file: str | None
) -> ShellVariable:
    """Return the variable `name` from `state`, or else its default or an unknown value.

    `paths` supplies defaults such as HOME and TMPDIR, and is None for a remote command. `file` is
    the default for BASH_SOURCE.
    """
    name = {"*": "@", "PWD": CWD}.get(name, name)
    if (variable := state.variables.get(name)) is not None:
        return variable
    if name.isdigit() and len(name) < 10:
        return ShellVariable(select_item_by_index(state.arguments, int(name) - 1))
    if name == "#":
        return ShellVariable((count_items(state.arguments),))
    default_text = {"$": _PROCESS_ID, "IFS": DEFAULT_SEPARATORS, "BASH_SOURCE": file}.get(name)
    if paths and name in ("HOME", "TMPDIR"):
        default_text = paths.home if name == "HOME" else paths.temp_directory
    elif paths and name in paths.config_variables:
        default_text = paths.config_variables[name]
    if default_text:
        return ShellVariable((AbstractString(default_text),))
    return ShellVariable(
        (AbstractString(UNKNOWN, (TaintSource("variable", name),) if name.isidentifier() else ()),)
    )


def count_items(items: tuple[AbstractString, ...]) -> AbstractString:
    """Return the number of `items`, which is unknown if any item is unknown."""
    return (
        AbstractString(str(len(items)))
        if all(item.is_known for item in items)
        else AbstractString()
    )


def select_item_by_index(
    items: tuple[AbstractString, ...], index: int
) -> tuple[AbstractString, ...]:
    """Return the item at `index` as a tuple, which is empty if the item is unset.

    If `index` is out of range and any of `items` is unknown, the tuple has one unknown item.
    """
    if -len(items) <= index < len(items):
        return (items[index],)
    return () if count_items(items).is_known else (AbstractString(UNKNOWN, collect_sources(items)),)


def select_item_by_key(variable: ShellVariable, key: str) -> tuple[AbstractString, ...]:
    """Return the item of `variable` at `key` as a tuple, which is empty if it is unset.

    If the item cannot be determined statically, the tuple has one unknown item.
    """
    if not variable.keys and key.removeprefix("-").isdecimal() and len(key) < 10:
        return select_item_by_index(variable.items, int(key))
    if variable.keys and UNKNOWN not in key + "".join(variable.keys):
        item = variable.items_by_key.get(key)
        return (item,) if item else ()
    return (AbstractString(UNKNOWN, collect_sources(variable.items)),)
