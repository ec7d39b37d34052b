"""The alternative that a finding suggests."""

from msgspec import Struct


class Remedy(Struct, frozen=True):
    """A sentence for the agent, and the complete commands that it suggests.

    The engine drops the remedy unless the policy allows all of `commands`.
    """

    text: str
    commands: tuple[str, ...] = ()


def build_command_remedy(template: str, command: str) -> Remedy:
    """Return a Remedy whose text is `template` with `{}` replaced by the backquoted `command`."""
    return Remedy(template.format(f"`{command}`"), (command,))
