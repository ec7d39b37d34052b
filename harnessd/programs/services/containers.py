"""Handlers for the effects of containers on local files: mounts, copies and printed config."""

import posixpath
import re
import shlex

from harnessd.model.effects import PowerUse, Read
from harnessd.model.values import AbstractString, TaintSource
from harnessd.programs.context import CommandContext

# These programs affect only their path arguments, so under a mount they affect local files.
_FILE_TOOLS = frozenset(
    [
        "rm",
        "rmdir",
        "shred",
        "truncate",
        "mv",
        "cp",
        "chmod",
        "chown",
        "cat",
        "head",
        "tail",
        "base64",
        "find",
    ]
)
# These commands affect the project in their cwd, so in a mounted directory they affect the local
# project.
_PROJECT_COMMAND_PATTERN = re.compile(
    r"git (?!config)|(npm|pnpm|yarn) run$|(python[\d.]*|node) \w[\w/.-]*\.(py|[cm]?js)$"
)
_PLAIN_COMMAND_LIST_PATTERN = re.compile(r"[\w\s./*=:,&;-]*")
# Images whose entry point has effects outside the container.
_ENTRY_POINTS = {"opentofu": "tofu", "aws-cli": "aws"} | {
    name: name
    for name in ("git", "terraform", "kubectl", "helm", "flyway", "liquibase", "migrate", "dbmate")
}
_COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_SECRET_REFERENCE_PATTERN = re.compile(
    r"^[^#\n]*(env_file\s*:|\$\{?\w*(SECRET|TOKEN|PASSWORD|KEY|DATABASE_URL))", re.M
)


def describe_container_run(context: CommandContext) -> None:
    """Describe `run` or `exec`, whose operands are the image or container, then the command."""
    if not context.title.endswith("exec"):
        context.add_parts(PowerUse("run.build", "start a container", detail=context.title))
    mounts = _parse_mounts(context)
    context.add_parts(
        *(Read(path, "use") for path in mounts.values() if context.get_kind(path) == "file")
    )
    argv = _get_container_argv(context)
    directory = context.args.find_option_text("--workdir") or "/"
    if host_argv := _translate_to_host_argv(argv, directory, mounts):
        context.add_command(host_argv, env={})
        return
    if (host_directory := _find_host_path(directory, mounts)) and _PROJECT_COMMAND_PATTERN.match(
        " ".join(argument.text for argument in argv[:2])
    ):
        context.cwd = host_directory
        context.add_command(argv, env={})
        return
    context.add_command(argv, is_remote=True, env={})
    for simple_command in _split_simple_commands(argv):
        if len(simple_command) > 1 and simple_command[0].text == "cd":
            directory = posixpath.join(directory, simple_command[1].text)
        elif host_argv := _translate_to_host_argv(simple_command, directory, mounts):
            context.add_shell_code(
                AbstractString(
                    shlex.join(argument.text for argument in host_argv).replace("*", "'*'")
                )
            )


def _get_container_argv(context: CommandContext) -> list[AbstractString]:
    if context.args.has_option("--entrypoint") or not context.operands:
        return [
            argument for argument in context.args.list_values("--entrypoint") if argument.text
        ] + context.operands[1:]
    image, *argv = context.operands
    program = _ENTRY_POINTS.get(re.split("[:@]", posixpath.basename(image.text))[0])
    return (
        [AbstractString(program), *argv]
        if program and argv and "compose" not in context.name and context.title.endswith("run")
        else argv
    )


def _split_simple_commands(argv: list[AbstractString]) -> list[list[AbstractString]]:
    """Return the commands of `sh -c TEXT` if TEXT is a plain command list, else an empty list."""
    match [argument.text for argument in argv]:
        case ["sh" | "bash" | "/bin/sh" | "/bin/bash", "-c" | "-lc" | "-ec", text] if (
            _PLAIN_COMMAND_LIST_PATTERN.fullmatch(text)
        ):
            commands = [command.split() for command in re.split("&&|;|\n", text)]
            return [[*map(AbstractString, command)] for command in commands]
    return []


def _parse_mounts(context: CommandContext) -> dict[str, str]:
    """Return a mapping from container path to host path for each bind mount.

    Named volumes are omitted.
    """
    pairs = [
        volume.split(":")[:2]
        for volume in context.args.list_option_texts("--volume")
        if ":" in volume
    ]
    for mount in context.args.list_option_texts("--mount"):
        source = re.search(r"\b(?:source|src)=([^,]+)", mount)
        target = re.search(r"\b(?:target|destination|dst)=([^,]+)", mount)
        if source and target:
            pairs.append([source[1], target[1]])
    return {
        posixpath.normpath(target): context.resolve_path(source)
        for source, target in pairs
        if source.startswith(("/", "."))
    }


def _find_host_path(path: str, mounts: dict[str, str]) -> str | None:
    container_path = posixpath.normpath(path)
    target = max(
        (target for target in mounts if f"{container_path}/".startswith(f"{target}/")),
        key=len,
        default=None,
    )
    return mounts[target] + container_path.removeprefix(target) if target else None


def _translate_to_host_argv(
    argv: list[AbstractString], directory: str, mounts: dict[str, str]
) -> list[AbstractString] | None:
    """Return `argv` with container paths replaced by host paths, according to `mounts`.

    Relative paths are resolved against `directory`. Return None unless the program is in
    `_FILE_TOOLS` and all its paths are under `mounts`.
    """
    if not mounts or len(argv) < 2 or argv[0].text not in _FILE_TOOLS:
        return None
    host_argv = [argv[0]]
    for argument in argv[1:]:
        if argument.text.startswith("-") or (argv[0].text == "find" and len(host_argv) > 1):
            host_argv.append(argument)
        elif path := _find_host_path(posixpath.join(directory, argument.text), mounts):
            host_argv.append(AbstractString(path))
        elif not argument.text.startswith("/") and len(host_argv) < len(argv) - 1:
            host_argv.append(argument)  # a mode, an owner or a count
        else:
            return None
    return host_argv


def describe_container_copy(context: CommandContext) -> None:
    if len(context.operands) != 2:
        return
    source, target = context.operands
    if ":" not in source.text:
        context.record_reads([source], "use")
    elif target.text != "-":
        is_target_directory = context.get_kind(context.resolve_path(target.text)) == "directory"
        name = posixpath.basename(source.text.partition(":")[2].rstrip("/."))
        context.record_write(
            posixpath.join(target.text, name) if is_target_directory else target.text, "replace"
        )


def describe_compose_config(context: CommandContext) -> None:
    """Describe `compose config`, which prints the config with `.env` values interpolated."""
    if context.get_kind(context.resolve_path(".env")) != "file" or context.args.has_option(
        "--no-interpolate"
    ):
        return
    names = context.args.list_option_texts("--file") or _COMPOSE_FILES
    if any(
        _SECRET_REFERENCE_PATTERN.search(context.read_content(AbstractString(name)).text)
        for name in names
    ):
        context.emit_sources(
            TaintSource("credential", "the secrets that the compose file takes from .env")
        )
