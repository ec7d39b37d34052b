"""The handler for `git config`."""

from harnessd.model.effects import GitConfigSet, Read, Write
from harnessd.programs.git.context import GitCommandContext

_READ_OPTIONS = (
    "--get",
    "--get-all",
    "--get-regexp",
    "--get-urlmatch",
    "--get-color",
    "--get-colorbool",
    "--list",
)
_WRITE_OPTIONS = (
    "--unset",
    "--unset-all",
    "--add",
    "--replace-all",
    "--remove-section",
    "--rename-section",
    "--edit",
)
_WRITE_ACTIONS = ("set", "unset", "remove-section", "rename-section", "edit")


def _describe_config(git: GitCommandContext) -> None:
    args, operands = git.args, git.operand_texts
    file = args.find_option_text("-f")
    action = operands[0] if operands and operands[0] in ("get", "list", *_WRITE_ACTIONS) else None
    operands = operands[1:] if action else operands
    is_write = (
        action in _WRITE_ACTIONS
        if action
        else args.has_option(*_WRITE_OPTIONS)
        or (len(operands) > 1 and not args.has_option(*_READ_OPTIONS))
    )
    if not is_write:
        git.record_repository_read()
        git.add_parts(*([Read(git.resolve_path(file))] if file else []))
    elif args.has_option("--global", "--system"):
        git.record_power("system.change", "change git's settings for every repository")
    elif file:
        git.add_parts(Write(git.resolve_path(file), "edit", writer="owner"))
    else:
        git.record_power("files.write", "change the repository's settings")
        if (
            operands
            and operands[0].lower() == "core.hookspath"
            and (len(operands) > 1 or git.find_config_value("core.hookspath"))
        ):
            git.record_power("git.skip_hooks", "change where git looks for its hooks")
        if len(operands) > 1:
            git.add_parts(
                GitConfigSet(git.directory, _normalize_config_key(operands[0]), operands[1])
            )


def _normalize_config_key(key: str) -> str:
    """Lowercase the section and name of `key`; only a subsection is case-sensitive."""
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return f"{section.lower()}.{subsection}{dot}{name.lower()}"


SUBCOMMAND_HANDLERS = {"config": _describe_config}
