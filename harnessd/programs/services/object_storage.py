"""Handlers for object storage, classified by the direction of a copy and the scope of a delete."""

import posixpath
import re

from harnessd.model.effects import Delete, Read, Selection
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.programs.context import ALL_FILES, CommandContext
from harnessd.programs.spec.powers import build_deployment_effect, record_power_use

_REMOTE_PATH_PATTERN = re.compile(r"[\w-]+:")
_WHOLE_BUCKET_PATTERN = re.compile(r"[\w-]+:(//)?[^/]*/?\**")
_FILE_ARGUMENT_PATTERN = re.compile(r"fileb?://(.+)")
_SINGLE_FILE_SUBCOMMANDS = ("cp", "mv", "get", "copyto")


def describe_bucket_copy(context: CommandContext) -> None:
    if len(context.operands) < 2:
        record_power_use(context, "network.fetch", [], "", "")
        return
    *sources, target = context.operands
    local_sources = [source for source in sources if not _is_remote_path(source)]
    if _is_remote_path(target) or (local_sources and not target.is_known):
        context.add_parts(
            build_deployment_effect(
                context,
                [target, *context.args.list_values("--profile")],
                "change the contents of a bucket",
            )
        )
        _record_upload(context, local_sources)
        return
    record_power_use(context, "network.fetch", [], "", "")
    context.emit_sources(TaintSource("download", context.name))
    if target.text != "-":
        _record_download(context, sources, target.text)


def _is_remote_path(name: AbstractString) -> bool:
    return bool(_REMOTE_PATH_PATTERN.match(name.text))


def _record_upload(context: CommandContext, names: list[AbstractString]) -> None:
    selection = Selection(exclude=tuple(context.args.list_option_texts("--exclude")))
    for name in names:
        if tree := context.find_tree_selection(path := context.resolve_path(name.text), selection):
            context.add_parts(Read(path, "send", tree))
        else:
            context.record_reads([name], "send")


def _record_download(context: CommandContext, sources: list[AbstractString], target: str) -> None:
    verb = context.title.rpartition(" ")[2]
    if verb in _SINGLE_FILE_SUBCOMMANDS and not context.args.has_option("--recursive"):
        is_target_directory = (
            target.endswith("/") or context.get_kind(context.resolve_path(target)) == "directory"
        )
        for source in sources:
            name = posixpath.basename(source.text)
            context.record_write(
                posixpath.join(target, name) if is_target_directory else target,
                "replace",
                context.stdout,
            )
    elif (
        context.args.has_option("--delete", "-d", "--delete-unmatched-destination-objects")
        or context.title == "rclone sync"
    ):
        context.add_parts(Delete(context.resolve_path(target), ALL_FILES))
    else:
        context.record_write(target, "directory")


def describe_bucket_delete(context: CommandContext) -> None:
    if any(
        _WHOLE_BUCKET_PATTERN.fullmatch(name.text) and UNKNOWN not in name.text[-1]
        for name in context.operands
    ):
        record_power_use(context, "deploy.destroy", [], "delete everything in a bucket", "")
    else:
        context.add_parts(
            build_deployment_effect(context, context.operands, "delete from a bucket")
        )


def describe_aws_file_arguments(context: CommandContext) -> None:
    """Record an upload for `--body` and each `file://` option value, which the AWS CLI reads."""
    matches = (_FILE_ARGUMENT_PATTERN.match(value.text) for _, value in context.args.flags)
    context.record_reads(
        [
            *(AbstractString(match[1]) for match in matches if match),
            *context.args.list_values("--body"),
        ],
        "send",
    )
