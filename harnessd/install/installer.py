"""Plan the changes of `harnessd install`.

The manifest is written first, so an interrupted install can be rerun or uninstalled.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from harnessd.hosts.claude_config import MCP_HOST, read_mcp_servers
from harnessd.hosts.user_install import (
    MARKER_FILES,
    get_marker_name,
    has_user_wide_hooks,
    list_user_wide_hosts,
    rename_stale_marker_file,
)
from harnessd.install import git_exclude
from harnessd.install.file_changes import iter_file_changes, record_created_paths
from harnessd.install.file_edits import FileEdit, HookEntries, JsonKeyEdit, MarkedBlock
from harnessd.install.hosts import HOST_INSTALLERS, require_host_installer
from harnessd.install.hosts.claude import build_mcp_registration
from harnessd.install.hosts.hook_command import FAIL_OPEN_MARKER
from harnessd.install.manifest import Manifest, build_marker_edit, get_manifest_path, load_manifest
from harnessd.install.plan import ChangePlan, PlannedChange
from harnessd.install.policy_file import PolicyOptions, plan_policy
from harnessd.install.skills import iter_skill_files
from harnessd.install.target import InstallTarget
from harnessd.policy.schema import PresetName
from harnessd.policy.sections.mcp import Mcp
from harnessd.shims.forward import __version__
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_verbatim
from harnessd.support.locations import create_private_directory

_GUIDANCE_BLOCK = MarkedBlock(
    "AGENTS.md",
    "guidance for the agent",
    "<!-- harnessd:begin -->",
    "## Guard rails\n\n"
    "harnessd checks every tool call against `.harnessd/policy.toml`; "
    "`harnessd policy digest` lists what it refuses.\n"
    "`harnessd check 'COMMAND'` tells in advance what a command would get.\n"
    "When a call is refused, take the way forward that the refusal names, or ask. "
    "Do not work around it.",
    "<!-- harnessd:end -->",
)
_FAST_MODE_NOTE = (
    "--fast applies to new sessions of Claude Code 2.1.358 or later. "
    "Copilot and Cursor cannot run these hooks: install theirs with --host."
)


@dataclasses.dataclass(frozen=True)
class InstallOptions:
    policy_options: PolicyOptions
    hosts: tuple[str, ...] = ()
    should_upgrade: bool = False
    should_add_guidance: bool = False
    should_share_files: bool = False
    should_install_hooks: bool = True
    should_register_mcp: bool = True
    should_link_skills: bool = False
    is_fast_mode: bool | None = None  # None keeps the mode of the previous install


def plan_install(target: InstallTarget, options: InstallOptions) -> ChangePlan:
    """Return the changes that install harnessd in `target` with `options`. Write nothing."""
    _validate_options(target, options)
    previous_manifest = load_manifest(target)
    base_manifest = previous_manifest or Manifest(
        git_visible_names=git_exclude.list_initial_visible_names(target)
    )
    plan = ChangePlan()
    policy = plan_policy(
        target, base_manifest, options.policy_options, plan, should_upgrade=options.should_upgrade
    )
    detected_hosts = (
        host for host, installer in HOST_INSTALLERS.items() if installer.is_host_detected(target)
    )
    hosts = list(
        dict.fromkeys(
            [
                *base_manifest.hosts,
                *(options.hosts or base_manifest.hosts or [*detected_hosts, *policy.hosts]),
            ]
        )
    )
    if options.is_fast_mode and "claude" not in hosts:
        raise HarnessError("--fast is for Claude Code. Add `--host claude`, or omit --fast.")
    target = dataclasses.replace(
        target,
        is_fast_mode=base_manifest.is_fast_mode
        if options.is_fast_mode is None
        else options.is_fast_mode,
    )
    if target.is_fast_mode and not base_manifest.is_fast_mode:
        plan.notes.append(_FAST_MODE_NOTE)

    new_edits = [*policy.edits]
    if options.should_add_guidance or (
        options.should_upgrade
        and _get_edit_key(_GUIDANCE_BLOCK) in map(_get_edit_key, base_manifest.edits)
    ):
        new_edits.append(_require_guidance_edit(target))
    new_edits += iter_skill_files(
        target,
        hosts,
        base_manifest.edits,
        plan,
        for_target=options.policy_options.is_workflow_enabled,
        for_user=options.should_link_skills,
    )
    for host in hosts:
        if options.should_install_hooks:
            new_edits += _plan_host_hooks(target, host, plan)
        if host == MCP_HOST and options.should_register_mcp and not target.is_user_wide:
            new_edits += _plan_mcp_registrations(target, policy.mcp, plan)
    if options.should_install_hooks:
        requested_hosts = {*options.hosts} or {"claude", *policy.hosts}
        plan.failed_hosts = _list_failed_hosts(target, hosts, requested_hosts, plan)
    else:
        plan.notes.append("No hooks were installed. `harnessd install` adds them.")
    if target.is_user_wide:
        # The marker follows the hooks, so an interrupted install leaves no session unguarded.
        has_claude_hooks = "claude" in plan.installed_hosts or has_user_wide_hooks(
            "claude", target.paths, target.env
        )
        new_edits.append(build_marker_edit(target, get_marker_name(has_claude_hooks)))

    replaced_keys = set(map(_get_edit_key, new_edits))
    replaced_keys |= {_get_edit_key(build_marker_edit(target, name)) for name in MARKER_FILES}
    if options.should_upgrade and options.should_install_hooks:
        # Also removes hooks from a file that git has started to track.
        replaced_keys |= {
            _get_edit_key(edit) for edit in base_manifest.edits if isinstance(edit, HookEntries)
        }
    if base_manifest.is_fast_mode and not target.is_fast_mode:
        replaced_keys |= {
            _get_edit_key(edit)
            for edit in base_manifest.edits
            if isinstance(edit, JsonKeyEdit) and edit.is_managed
        }
    retained_edits = [
        edit for edit in base_manifest.edits if _get_edit_key(edit) not in replaced_keys
    ]
    visible_names = (
        git_exclude.add_shared_files(base_manifest.git_visible_names)
        if options.should_share_files
        else base_manifest.git_visible_names
    )
    manifest = replace(
        base_manifest,
        harnessd_version=__version__,
        hosts=hosts,
        is_fast_mode=target.is_fast_mode,
        git_visible_names=visible_names,
    )
    manifest = record_created_paths(target, manifest, new_edits)
    if exclude_block := git_exclude.build_exclude_block(
        target, manifest, [*retained_edits, *new_edits]
    ):
        new_edits.insert(0, exclude_block)
        retained_edits = [
            edit for edit in retained_edits if _get_edit_key(edit) != _get_edit_key(exclude_block)
        ]
        manifest = record_created_paths(target, manifest, [exclude_block])

    outdated_edits = [
        edit for edit in base_manifest.edits if edit not in retained_edits and edit not in new_edits
    ]
    edits = sorted([*retained_edits, *new_edits], key=_get_edit_key)
    interim_text = replace(manifest, edits=[*outdated_edits, *edits]).json_text
    path = get_manifest_path(target)
    plan.add_change(
        PlannedChange(
            path,
            read_text_verbatim(path),
            interim_text,
            "" if previous_manifest else "install manifest",
        )
    )
    for change in [
        *iter_file_changes(target, manifest, outdated_edits, new_edits),
        *policy.user_file_changes,
    ]:
        plan.add_change(change)
    plan.add_change(PlannedChange(path, interim_text, replace(manifest, edits=edits).json_text))
    plan.post_actions.append(lambda: _enable_fail_closed(target))
    plan.post_actions.append(lambda: rename_stale_marker_file(target.paths, target.env))
    return plan


def _validate_options(target: InstallTarget, options: InstallOptions) -> None:
    if options.policy_options.preset not in (None, *get_args(PresetName)):
        raise HarnessError(
            f"There is no preset `{options.policy_options.preset}`. "
            f"Choose from: {', '.join(get_args(PresetName))}."
        )
    if target.is_user_wide and (options.should_add_guidance or options.should_share_files):
        raise HarnessError(
            "--enhance and --shared apply to one project. Omit them, or omit --user."
        )
    if (options.is_fast_mode is not None and not options.should_install_hooks) or (
        options.is_fast_mode and not options.should_register_mcp
    ):
        raise HarnessError(
            "--fast and --no-fast change the hooks and an MCP server. Omit --no-hooks and --no-mcp."
        )
    for host in options.hosts:
        require_host_installer(host)
    if not target.is_user_wide and Path(target.paths.home).is_relative_to(target.root):
        raise HarnessError(
            f"{target.root} contains the home directory, so it is not a project. "
            "Specify a project, or run `harnessd install --user` to guard all directories."
        )


def _get_edit_key(edit: FileEdit) -> tuple[str, str]:
    return edit.path, edit.label


def _require_guidance_edit(target: InstallTarget) -> MarkedBlock:
    path = target.root / _GUIDANCE_BLOCK.path
    if not path.resolve().is_relative_to(target.root):
        raise HarnessError(f"{path} is a symlink to outside the project. Omit --enhance.")
    if "\0" in (read_text_verbatim(path) or ""):
        raise HarnessError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.")
    return _GUIDANCE_BLOCK


def _plan_host_hooks(target: InstallTarget, host: str, plan: ChangePlan) -> list[FileEdit]:
    installer = require_host_installer(host)
    hook_plan = installer.plan_hooks(target)
    diagnostics = list(installer.iter_diagnostics(target))
    plan.notes += [
        *hook_plan.notes,
        *(f"{diagnostic.problem} {diagnostic.remedy}" for diagnostic in diagnostics),
    ]
    plan.has_inactive_hooks |= not hook_plan.edits or any(
        diagnostic.fatal for diagnostic in diagnostics
    )
    if hook_plan.edits:
        plan.installed_hosts.append(host)
    return hook_plan.edits


def _list_failed_hosts(
    target: InstallTarget, hosts: list[str], requested_hosts: set[str], plan: ChangePlan
) -> list[str]:
    """Return the unguarded `hosts` in `requested_hosts`, or all `hosts` if none is guarded.

    A host is guarded if `plan` installs its hooks or it has user-wide hooks. An unguarded host that
    was only auto-detected does not by itself fail the install.
    """
    guarded_hosts = {*plan.installed_hosts, *list_user_wide_hosts(target.paths, target.env)}
    unguarded_hosts = [host for host in hosts if host not in guarded_hosts]
    return [host for host in unguarded_hosts if host in requested_hosts or unguarded_hosts == hosts]


def _plan_mcp_registrations(
    target: InstallTarget, mcp: Mcp, plan: ChangePlan
) -> Iterator[FileEdit]:
    """Yield an edit that registers each unregistered server in `mcp.required_servers`.

    For a server with no URL in `mcp.urls`, add a note to `plan` instead.
    """
    servers = read_mcp_servers(target.paths, target.env) if mcp.required_servers else {}
    for name in mcp.required_servers:
        if name in servers:
            continue
        if name in mcp.urls:
            yield build_mcp_registration(target, name, mcp.urls[name])
        else:
            advice = mcp.message or "Register it, or set its URL in `[mcp.urls]`."
            display_name = HOST_INSTALLERS[MCP_HOST].display_name
            plan.notes.append(f"{display_name} has no MCP server `{name}`. {advice}")


def _enable_fail_closed(target: InstallTarget) -> None:
    """Create the state directory, and remove `FAIL_OPEN_MARKER` if possible."""
    create_private_directory(Path(target.paths.state_directory))
    with contextlib.suppress(OSError):
        Path(target.paths.home, FAIL_OPEN_MARKER).rmdir()
