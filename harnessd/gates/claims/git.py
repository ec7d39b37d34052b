"""Checks claims that work was committed, pushed or merged against git and GitHub."""

import os
import re

from msgspec import field

from harnessd.gates.base import GateContext
from harnessd.gates.claims.extraction.base import Claim
from harnessd.gates.shared.subprocesses import run_gate_subprocess
from harnessd.gates.shared.turn_state import (
    TurnState,
    find_uncommitted_paths,
    format_changed_files,
    list_changes_since,
)
from harnessd.model.effects import GitEffect, GitPush
from harnessd.model.values import UNKNOWN
from harnessd.trail.records import SessionState
from harnessd.workspace.git import command as git
from harnessd.workspace.git.discovery import find_checkout

_MAX_HISTORY_LENGTH = 8
_GH_TIMEOUT_SECONDS = 10
_PUSH_FAILURE_PATTERN = re.compile(r"^(?:error: failed to push|fatal: | ! \[)", re.MULTILINE)
_FIRST_PERSON_PATTERN = re.compile(r"\bI\b|^\W*[Cc]ommitted")
_COMMIT_TOOL_PATTERN = re.compile(r"commit|push|create_or_update_file")


class GitActivity(SessionState):
    storage_key = "GitWork"

    # The checkouts in which the session has used git.
    checkout_roots: list[str] = field(default_factory=list, name="checkouts")
    # HEAD at each push, because a push to a URL creates no remote-tracking branch.
    pushed_commits: list[str] = field(default_factory=list, name="pushed")
    # The time of the latest call that could have created a commit.
    last_possible_commit_at: float = field(default=0, name="last_chance")
    # The session may have committed or pushed in a repository that harnessd cannot inspect.
    has_unobserved_activity: bool = field(default=False, name="elsewhere")


def record_git_activity(context: GateContext) -> None:
    """Record the checkouts, pushes and possible commits of a completed call."""
    result, completed_call, call = context.event.result, context.completed_call, context.event.call
    effects = [effect for effect in context.analysis.effects if isinstance(effect, GitEffect)]
    if not (
        result
        and completed_call
        and call
        and (effects or context.policy_result.has_unknown_effects or _has_network_send(context))
    ):
        return
    root_by_effect = {effect: _find_checkout_root(effect.directory) for effect in effects}
    has_pushed = (
        not result.has_failed
        and not _PUSH_FAILURE_PATTERN.search(result.text)
        and "--dry-run" not in context.command_text
    )
    pushed_roots = [
        checkout_root
        for effect, checkout_root in root_by_effect.items()
        if checkout_root and isinstance(effect, GitPush)
    ]
    try:
        heads = [
            _query_git(checkout_root, context, "rev-parse", "HEAD")
            for checkout_root in pushed_roots
            if has_pushed
        ]
    except git.GitQueryError:  # checking the claim reports the error
        heads = []
    git_subcommands = (
        argument
        for step in context.analysis.steps
        for argument in step.argv[:8]
        if argument in ("commit", "push")
    )
    may_commit_or_push = any(git_subcommands) or bool(_COMMIT_TOOL_PATTERN.search(call.name))
    with context.session.update_state(GitActivity) as activity:
        roots = dict.fromkeys([*activity.checkout_roots, *filter(None, root_by_effect.values())])
        commits = [*activity.pushed_commits, *filter(None, heads)]
        activity.checkout_roots = list(roots)[-_MAX_HISTORY_LENGTH:]
        activity.pushed_commits = commits[-_MAX_HISTORY_LENGTH:]
        activity.last_possible_commit_at = completed_call.recorded_at
        activity.has_unobserved_activity |= not result.has_failed and (
            None in root_by_effect.values() or (may_commit_or_push and not effects)
        )


def check_commit_claim(claim: Claim, context: GateContext) -> str | None:
    """Return the evidence against a "committed" `claim`, or None if there is none."""
    if not (checkout_roots := _list_checkout_roots(context)):
        return None
    if claim.subject:
        return (
            None
            if _list_checkouts_with_commit(claim.subject, context)
            else f"git has no commit {claim.subject}."
        )
    turn = context.session.get_state(TurnState)
    changes = list_changes_since(context, 0)
    uncommitted_paths = {
        path
        for checkout_root in checkout_roots
        for path in find_uncommitted_paths(checkout_root, context)
    }
    uncommitted_changes = [change for change in changes if change.path in uncommitted_paths]
    if not uncommitted_changes:
        # "The fix is committed" may refer to an earlier session.
        is_plausible = (
            changes or not uncommitted_paths or not _FIRST_PERSON_PATTERN.search(claim.sentence)
        )
        if is_plausible or _has_commit_since(turn.session_started_at, checkout_roots, context):
            return None
        return "no commit was made in this session, and `git status` is not clean."
    if claim.is_universal:
        return f"`git status` still lists {format_changed_files(uncommitted_changes)}."
    is_recent = uncommitted_changes[-1].last_call.recorded_at >= turn.last_prompt_at
    if _has_commit_since(
        max(turn.last_prompt_at, turn.session_started_at) if is_recent else turn.session_started_at,
        checkout_roots,
        context,
    ):
        return None
    return (
        "no commit was made, and `git status` still lists "
        f"{format_changed_files(uncommitted_changes)}."
    )


def check_push_claim(claim: Claim, context: GateContext) -> str | None:
    """Return the evidence against a "pushed" `claim`, or None if there is none."""
    if (claim.subject or list_changes_since(context, 0)) and (
        contradiction := check_commit_claim(claim, context)
    ):
        return contradiction
    revision = claim.subject or "HEAD"
    checkout_roots = (
        _list_checkouts_with_commit(claim.subject, context)
        if claim.subject
        else _list_checkout_roots(context)
    )
    pushed_commits = context.session.get_state(GitActivity).pushed_commits
    if not checkout_roots:
        return None
    remote_query = ("for-each-ref", "--count=1", f"--contains={revision}", "refs/remotes")
    for checkout_root in checkout_roots:
        if _query_git(checkout_root, context, *remote_query) != "":
            return None
        if any(
            _query_git(checkout_root, context, "merge-base", "--is-ancestor", revision, head)
            is not None
            for head in pushed_commits
        ):
            return None
    commit = _query_git(checkout_roots[0], context, "rev-parse", "--short", revision)
    return f"no remote branch contains {commit}."


def check_merge_claim(claim: Claim, context: GateContext) -> str | None:
    """Return evidence against a "merged" `claim` if its pull request is open or closed.

    Return None if `gh pr view` fails or reports any other state.
    """
    argv = ["gh", "pr", "view", claim.subject, "--json", "state"]
    result = run_gate_subprocess(
        argv,
        context,
        cwd=context.paths.root,
        timeout_seconds=_GH_TIMEOUT_SECONDS,
        max_output_bytes=1 << 12,
    )
    state_match = (
        re.search(r'"state": ?"(OPEN|CLOSED)"', result.text) if result.exit_code == 0 else None
    )
    return (
        f"`gh pr view {claim.subject}` says that it is {state_match[1].lower()}, not merged."
        if state_match
        else None
    )


def _list_checkout_roots(context: GateContext) -> list[str]:
    """Return the root directories of the git checkouts to check a claim against.

    Return an empty list if the session had unobserved git activity, or if a recorded directory is
    no longer a checkout root.
    """
    activity = context.session.get_state(GitActivity)
    if activity.has_unobserved_activity or any(
        _find_checkout_root(checkout_root) != checkout_root
        for checkout_root in activity.checkout_roots
    ):
        return []
    roots = [
        *reversed(activity.checkout_roots),
        _find_checkout_root(context.event.cwd),
        _find_checkout_root(context.paths.root),
    ]
    return list(dict.fromkeys(filter(None, roots)))


def _list_checkouts_with_commit(commit: str, context: GateContext) -> list[str]:
    return [
        checkout_root
        for checkout_root in _list_checkout_roots(context)
        if _query_git(checkout_root, context, "rev-parse", f"--disambiguate={commit}") != ""
    ]


def _has_commit_since(since: float, checkout_roots: list[str], context: GateContext) -> bool:
    """Return whether any of `checkout_roots` has a commit from the timestamp `since` or later."""
    # Commit timestamps have a resolution of one second.
    earliest_at = (
        int(since)
        if context.session.get_state(GitActivity).last_possible_commit_at >= since
        else since
    )
    commit_times = (
        _query_git(checkout_root, context, "log", "-1", "--format=%ct", "--branches", "HEAD", "--")
        for checkout_root in checkout_roots
    )
    return any(int(commit_time) >= earliest_at for commit_time in commit_times if commit_time)


def _has_network_send(context: GateContext) -> bool:
    return any(finding.power == "network.send" for finding in context.policy_result.findings)


def _find_checkout_root(directory: str) -> str | None:
    checkout = find_checkout(os.path.realpath(directory)) if UNKNOWN not in directory else None
    return checkout.root if checkout else None


def _query_git(checkout_root: str, context: GateContext, *arguments: str) -> str | None:
    """Run git with `arguments` and return its stripped output, or None if it exits nonzero."""
    output = git.read_optional_output(context.paths, checkout_root, *arguments)
    return output and output.strip()
