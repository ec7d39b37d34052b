"""The argument that every stub handler receives."""

from harnessd.inline.values import ANY, AbstractValue, ObjectValue, evaluate_truth, find_known_text
lazy from harnessd.inline.effect_recorder import EffectRecorder
lazy from harnessd.inline.interpreter import Interpreter


class LibraryCall:
    """A call to a library function, with its arguments bound to the stub's parameter names."""

    # Not a dataclass, which would evaluate the `Interpreter` annotation and cause an import cycle.
    def __init__(
        self,
        interpreter: Interpreter,
        name: str,
        named_arguments: dict[str, AbstractValue],
        extra_arguments: list[AbstractValue],
        callbacks: list[AbstractValue],
    ) -> None:
        self.interpreter = interpreter
        self.name = name  # the last component of the dotted name
        self.named_arguments = named_arguments
        self.extra_arguments = extra_arguments  # positional arguments that the stub does not name
        self.callbacks = callbacks

    @property
    def recorder(self) -> EffectRecorder:
        return self.interpreter.recorder

    def find_argument(self, parameter: str) -> AbstractValue | None:
        """Return the argument named `parameter`, or None if it is absent.

        Named arguments are searched first, then the members of options objects.
        """
        if parameter in self.named_arguments:
            return self.named_arguments[parameter]
        option_objects = (self.named_arguments.get("options"), *self.extra_arguments)
        return next(
            (
                options.members[parameter]
                for options in option_objects
                if isinstance(options, ObjectValue) and parameter in options.members
            ),
            None,
        )

    def __getitem__(self, parameter: str) -> AbstractValue:
        return self.find_argument(parameter) or ANY

    def get_text(self, parameter: str) -> str:
        """Return the text of the argument `parameter`, or "" if it is absent or unknown."""
        return find_known_text(self.find_argument(parameter)) or ""

    def has_flag(self, parameter: str) -> bool:
        """Return whether the argument `parameter` is present and may be true."""
        return evaluate_truth(self.find_argument(parameter)) is not False

    def pass_result_to_callbacks(self, result: AbstractValue) -> AbstractValue:
        """Invoke each of the call's callbacks with `result`, and return `result`.

        With the `error_first` flag (Node.js), an error argument precedes `result`. In Ruby, a call
        with a block returns the block's value instead.
        """
        for callback in self.callbacks:
            value = self.interpreter.invoke_callback(
                callback, *((ANY, result) if self.has_flag("error_first") else (result,))
            )
            if self.interpreter.library.language == "ruby":
                return value
        return result
