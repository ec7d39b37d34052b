"""The fallback for programs that no table declares."""

from harnessd.model.effects import Read, UnknownEffect
from harnessd.programs.context import CommandContext

_MAX_PATH_LENGTH = 1024


def describe_unknown_command(context: CommandContext) -> None:
    """Record an unknown effect, and reads of stdin and of the files named in the arguments."""
    context.add_parts(UnknownEffect(context.title))
    names = (
        argument.text.rpartition("=")[2].removeprefix("@") for argument in context.command.argv[1:]
    )
    for name in dict.fromkeys(names):
        if (
            name
            and name[0] != "-"
            and len(name) < _MAX_PATH_LENGTH
            and context.get_kind(path := context.resolve_path(name)) == "file"
        ):
            context.add_parts(Read(path, "argument"))
    context.record_source_reads(context.stdin.sources, "argument")
