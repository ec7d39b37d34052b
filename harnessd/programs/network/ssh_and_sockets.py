"""Handlers for ssh, scp, rsync and raw socket clients."""

import posixpath
import re

from harnessd.model.effects import Copy, Delete, Read, Selection
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource, join_strings
from harnessd.programs.addresses import build_network_effects, is_loopback, parse_host
from harnessd.programs.context import CommandContext
from harnessd.programs.local.archives import build_exclude_selection, is_name_excluded
from harnessd.programs.local.copy_move import compute_target_path
from harnessd.programs.network.embedded_secrets import record_embedded_file_sends

_REMOTE_PATH_PATTERN = re.compile(r"[^/:]+:")
_SOCKET_PATTERN = re.compile(
    r"(?:tcp|udp|openssl|ssl|sctp)[46]?(?:-connect|-sendto)?:([^,]*)", re.IGNORECASE
)


def _record_connection(context: CommandContext, address: str, summary: str = "") -> None:
    context.add_parts(*build_network_effects("network.send", address, summary))
    if not is_loopback(host := parse_host(address)):
        context.record_source_reads(context.stdin.sources, "send")
        context.emit_sources(TaintSource("download", host))


def describe_ssh(context: CommandContext) -> None:
    if context.operands:
        address = context.operands[0].text
        # Options may also follow the host.
        command = context.args.parser.parse_argv(
            context.operands[1:], stop_after_operands=1
        ).operands
        context.add_shell_code(
            join_strings(command), is_remote=not is_loopback(parse_host(address))
        )
        _record_connection(context, address, "act on {}")
        if not is_loopback(parse_host(address)):
            record_embedded_file_sends(context, command)


def describe_tls_client(context: CommandContext) -> None:
    """Describe `openssl s_client`, which only fetches the certificate unless stdin has data."""
    address = context.args.find_option_text("-connect") or next(
        iter(context.args.operand_texts[1:]), ""
    )
    if context.stdin.text.strip() in ("", "Q", "q", "QUIT", "quit"):
        context.add_parts(*build_network_effects("network.fetch", address))
    else:
        _record_connection(context, address)


def describe_netcat(context: CommandContext) -> None:
    _record_connection(context, context.args.operand_texts[0] if context.operands else "")


def describe_socat(context: CommandContext) -> None:
    remote_addresses = [
        match[1]
        for argument in context.args.operand_texts
        if (match := _SOCKET_PATTERN.match(argument))
    ]
    for address in remote_addresses:
        _record_connection(context, address)
    for argument in context.args.operand_texts:
        if match := re.match(r"(?:file|open|gopen):([^,]+)", argument, re.IGNORECASE):
            context.record_reads([AbstractString(match[1])], "send" if remote_addresses else "show")
        elif match := re.match(r"(?:exec|system):([^,]+)", argument, re.IGNORECASE):
            context.add_shell_code(AbstractString(match[1]))


def describe_scp_or_rsync(context: CommandContext) -> None:
    """Describe an scp or rsync transfer between local or remote paths."""
    args = context.args
    if len(context.operands) == 1 and _REMOTE_PATH_PATTERN.match(args.operand_texts[0]):
        context.add_parts(*build_network_effects("network.fetch", args.operand_texts[0]))
    excluded = args.list_option_texts("--exclude")
    excluded += [
        line
        for name in args.list_values("--exclude-from")
        for line in context.read_content(name).text.splitlines()
    ]
    excluded += [rule[2:] for rule in args.list_option_texts("--filter") if rule.startswith("- ")]
    *sources, target = args.operand_texts or [""]
    for source in sources:
        path = context.resolve_path(source)
        tree = (
            _build_transfer_selection(context, excluded, source)
            if source.endswith("/") or context.get_kind(path) == "directory"
            else None
        )
        if _REMOTE_PATH_PATTERN.match(target):
            context.add_parts(*build_network_effects("network.send", target))
            if not _REMOTE_PATH_PATTERN.match(source) and not is_name_excluded(excluded, source):
                context.add_parts(Read(path, "send", tree))
        elif _REMOTE_PATH_PATTERN.match(source):
            context.add_parts(*build_network_effects("network.fetch", source))
            name = compute_target_path(context, source.partition(":")[2] or ".", target)
            is_directory = (
                args.has_option("--recursive")
                and context.get_kind(context.resolve_path(name)) != "file"
            )
            context.record_write(
                name,
                "directory" if is_directory else "replace",
                AbstractString(UNKNOWN, (TaintSource("download", parse_host(source)),)),
            )
            _record_mirror_deletes(
                context,
                None,
                context.resolve_path(target if source.endswith("/") else name),
                excluded,
            )
        elif not is_name_excluded(excluded, source):
            name = (
                target
                if tree and source.endswith("/")
                else compute_target_path(context, source, target, is_target_directory=bool(tree))
            )
            is_move, can_overwrite = (
                args.has_option("--remove-source-files"),
                not args.has_option("--ignore-existing", "--backup"),
            )
            if tree:
                _record_mirror_deletes(context, path, context.resolve_path(name), excluded)
            context.add_parts(Copy(path, context.resolve_path(name), tree, is_move, can_overwrite))


def _build_transfer_selection(
    context: CommandContext, excluded: list[str], source: str
) -> Selection:
    patterns = build_exclude_selection(excluded, source).exclude
    if "*" in patterns:  # `--include X --exclude '*'` selects only X
        return Selection(
            include=tuple(
                glob for glob in context.args.list_option_texts("--include") if glob != "*/"
            )
        )
    uses_gitignore = any(
        ".gitignore" in rule for rule in context.args.list_option_texts("--filter")
    )
    return Selection(exclude=patterns, includes_ignored=not uses_gitignore)


def _record_mirror_deletes(
    context: CommandContext, source: str | None, target: str, excluded: list[str]
) -> None:
    """Record a deletion for each entry of `target` that is missing from `source`.

    This applies only with `--delete`, and skips entries that match `excluded`. `source` is None for
    a remote directory, in which case any entry may be deleted.
    """
    if not context.args.has_option("--delete") or context.get_kind(target) != "directory":
        return
    for entry in context.filesystem.list_names(target):
        target_entry, source_entry = (
            posixpath.join(target, entry),
            source and posixpath.join(source, entry),
        )
        if is_name_excluded([pattern.strip("/") for pattern in excluded], entry):
            continue
        if not source_entry or context.get_kind(source_entry, follow_links=False) == "missing":
            context.add_parts(Delete(target_entry, Selection(exclude=tuple(excluded))))
        elif context.get_kind(target_entry, follow_links=False) == "directory":
            _record_mirror_deletes(context, source_entry, target_entry, excluded)
