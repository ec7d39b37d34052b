"""The abstract state of a shell. States are immutable, so branches can share them."""

from msgspec import Struct

from harnessd.model.values import UNKNOWN, AbstractString, collect_sources
from harnessd.shell.limits import MAX_CHOICES, MAX_VARIABLES, build_limit_error
from harnessd.shell.syntax.nodes import Node

# Stored as variables with names that no script can assign, so they merge like other variables.
CWD = "."
ARGUMENTS = "@"
DIRECTORY_STACK = ".stack"


class ShellVariable(Struct, frozen=True):
    items: tuple[AbstractString, ...]  # one item for a scalar; empty if the variable is unset
    keys: tuple[str, ...] = ()  # empty if the items are indexed consecutively from 0
    is_exported: bool = False

    @property
    def items_by_key(self) -> dict[str, AbstractString]:
        return dict(zip(self.keys or map(str, range(len(self.items))), self.items, strict=True))


UNSET = ShellVariable(())
PossibleValues = tuple[ShellVariable | None, ...]  # None: the inherited value


class FunctionDefinition(Struct, frozen=True, eq=False):
    """A function's body and the file that defines it."""

    body: Node
    file: str | None


# One entry for each merged branch. None: the function is undefined in that branch.
FunctionDefinitions = tuple[FunctionDefinition | None, ...]
UNDEFINED: FunctionDefinitions = (None,)


class ShellState(Struct, frozen=True, eq=False):
    variables: dict[str, ShellVariable]  # a variable that is absent has its inherited value
    # The possible values of variables that differ between branches and are unknown in `variables`.
    choices: dict[str, PossibleValues] = {}
    functions: dict[str, FunctionDefinitions] = {}

    @property
    def cwd(self) -> str:
        return self.variables[CWD].items[0].text

    @property
    def arguments(self) -> tuple[AbstractString, ...]:
        return self.variables[ARGUMENTS].items

    @property
    def environment(self) -> dict[str, AbstractString]:
        return {
            name: variable.items[0]
            for name, variable in self.variables.items()
            if variable.is_exported and variable.items
        }

    def has_option(self, name: str) -> bool:
        return self.variables.get(f"-{name}") == _OPTION_ENABLED

    def set_option(self, name: str, is_enabled: bool) -> ShellState:
        return self.set_variable(f"-{name}", _OPTION_ENABLED if is_enabled else None)

    def set_variable(self, name: str, variable: ShellVariable | None) -> ShellState:
        """Return a copy of this state with `name` set to `variable`.

        If `variable` is None, remove the entry, so that `name` has its inherited value.
        """
        variables = self.variables.copy()
        if variable is None:
            variables.pop(name, None)
        else:
            variables[name] = variable
        if len(variables) > MAX_VARIABLES:
            raise build_limit_error(MAX_VARIABLES, "variables")
        choices = self.choices
        if name in choices:
            choices = {
                other_name: values for other_name, values in choices.items() if other_name != name
            }
        return ShellState(variables, choices, self.functions)

    def assign_variable(
        self,
        name: str,
        *items: AbstractString,
        keys: tuple[str, ...] = (),
        should_export: bool = False,
    ) -> ShellState:
        """Return a state with `items` assigned to `name`, keeping its export attribute."""
        previous = self.variables.get(name)
        is_exported = previous.is_exported if previous else name in ("HOME", "PATH", "TMPDIR")
        is_exported = (
            is_exported or should_export or (self.has_option("allexport") and name.isidentifier())
        )
        return self.set_variable(name, ShellVariable(items, keys, is_exported))

    def define_function(self, name: str, definition: FunctionDefinition | None) -> ShellState:
        """Return a state with the function `name` defined, or removed if `definition` is None."""
        return ShellState(self.variables, self.choices, self.functions | {name: (definition,)})

    def get_possible_values(self, name: str) -> PossibleValues:
        return self.choices.get(name) or (self.variables.get(name),)

    def restore_variable(self, name: str, earlier_state: ShellState) -> ShellState:
        """Return a state in which `name` has the value that it had in `earlier_state`."""
        state = self.set_variable(name, earlier_state.variables.get(name))
        if name in earlier_state.choices:
            return ShellState(
                state.variables,
                state.choices | {name: earlier_state.choices[name]},
                state.functions,
            )
        return state

    def widen_changed_variables(self, earlier_state: ShellState) -> ShellState:
        """Return a state in which each variable that differs from `earlier_state` is unknown.

        A variable that changed in one loop iteration may change again in later iterations.
        """
        state = self
        for name, earlier_variable in earlier_state.variables.items():
            if self.get_possible_values(name) != earlier_state.get_possible_values(name):
                state = state.set_variable(
                    name, _widen_variable((earlier_variable, *self.get_possible_values(name)))
                )
        return state


_OPTION_ENABLED = ShellVariable((AbstractString("on"),))


def merge_states(*states: ShellState | None) -> ShellState | None:
    """Return the join of `states`. None, as an argument or the result, means unreachable."""
    merged = None
    for state in states:
        if state is not None and state is not merged:
            merged = state if merged is None else _merge_state_pair(merged, state)
    return merged


def _merge_state_pair(left: ShellState, right: ShellState) -> ShellState:
    variables, choices = left.variables | right.variables, {}
    for name in variables:
        if left.variables.get(name) is right.variables.get(name):
            if name in left.choices:
                choices[name] = left.choices[name]
            continue
        possible_values = tuple(
            dict.fromkeys(left.get_possible_values(name) + right.get_possible_values(name))
        )
        if len(possible_values) > 1:
            variables[name] = _widen_variable(possible_values)
            if len(possible_values) <= MAX_CHOICES:
                choices[name] = possible_values
    functions = left.functions
    if functions is not right.functions:
        functions = {
            name: tuple(
                dict.fromkeys(
                    left.functions.get(name, UNDEFINED) + right.functions.get(name, UNDEFINED)
                )
            )
            for name in left.functions | right.functions
        }
    return ShellState(variables, choices, functions)


def _widen_variable(possible_values: PossibleValues) -> ShellVariable:
    assigned_variables = [variable for variable in possible_values if variable]
    sources = collect_sources(item for variable in assigned_variables for item in variable.items)
    return ShellVariable(
        (AbstractString(UNKNOWN, sources),),
        is_exported=any(variable.is_exported for variable in assigned_variables),
    )
