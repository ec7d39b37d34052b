"""Handlers for pull requests and issues.

Writing to one requires `git.push` in the project's own repository, and `network.send` in any other.
"""

import re

from harnessd.model.effects import PowerUse
from harnessd.model.values import UNKNOWN, collect_sources
from harnessd.programs.context import CommandContext

_PLACEHOLDERS = ("{owner}/{repo}", ":owner/:repo", ":id", ":fullpath")
_HOST_PATTERN = re.compile(r"^\w+://[^/]*|^[^/]*:")
_DISCUSSION_URL_PATTERN = re.compile(
    r"https?://[^/]+/(.+?)(?:/-)?/(?:pull|issues|merge_requests)/\d+"
)


def describe_sent_arguments(context: CommandContext) -> None:
    """Record a `send` read for each file or variable that taints the command's argv."""
    context.record_source_reads(collect_sources(context.command.argv), "send")


def describe_pull_request_or_issue(context: CommandContext) -> None:
    url_match = next(
        filter(None, map(_DISCUSSION_URL_PATTERN.match, context.args.operand_texts)), None
    )
    context.add_parts(
        build_discussion_effect(
            context, url_match[1] if url_match else context.args.find_option_text("--repo")
        )
    )
    describe_sent_arguments(context)


def build_discussion_effect(
    context: CommandContext, repository: str | None, is_review_reply: bool = False
) -> PowerUse:
    """Return the effect of writing to a pull request or issue in `repository`.

    If `repository` is None, use `GH_REPO`, or the current repository if `GH_REPO` is unset.
    `is_review_reply` means that the text is posted to an existing review thread. The power is
    `git.push` for a remote of the project, otherwise `network.send`.
    """
    if repository is None or repository in _PLACEHOLDERS:
        env_repository = context.command.env.get("GH_REPO")
        repository = env_repository.text if env_repository else None
    if repository is None or _is_project_remote(context, repository, is_review_reply):
        return PowerUse(
            "git.push", "open, edit or comment on a pull request or issue", detail=context.title
        )
    return PowerUse(
        "network.send",
        "write to a repository that is not a remote of this project",
        detail=context.title,
    )


def _is_project_remote(context: CommandContext, repository: str, is_review_reply: bool) -> bool:
    if UNKNOWN in repository + context.cwd:
        return False
    listing = context.filesystem.query_git(context.cwd, "remote", "--verbose") or ""
    remotes = [_parse_owner_and_name(address) for address in re.findall(r"\t(\S+)", listing)]
    requested = _parse_owner_and_name(repository)
    if any(requested[-len(remote) :] == remote for remote in remotes):
        return True
    # A mirror's URL has no owner, so it does not identify the repository that hosts reviews. In
    # that case a review reply counts as the project's own, but a new discussion does not.
    return is_review_reply and all(len(remote) == 1 for remote in remotes)


def _parse_owner_and_name(address: str) -> list[str]:
    return _HOST_PATTERN.sub("", address.lower()).strip("/").removesuffix(".git").split("/")[-2:]
