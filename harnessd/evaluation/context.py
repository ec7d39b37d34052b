"""The state that the checks share: the compiled policy, and the progress of one evaluation."""

import fnmatch
from collections.abc import Callable, Iterable

from harnessd.credentials.redaction import mask_credentials
from harnessd.evaluation.remedies import Remedy
from harnessd.model.analysis import Step
from harnessd.model.effects import Effect
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.powers import Decision, Power
from harnessd.model.tool_calls import RunShell, ToolCall
from harnessd.model.values import UNKNOWN
from harnessd.model.verdicts import NETWORK_POWERS, Finding, PolicyResult
from harnessd.policy.schema import Policy
from harnessd.support.paths import is_within_directory, make_relative_path
from harnessd.support.text import escape_control_characters
from harnessd.workspace.blocked_files import BlockedFiles
from harnessd.workspace.disposable import DisposablePaths
from harnessd.workspace.file_finder import FileFinder
from harnessd.workspace.path_patterns import PathPatternList, add_relocated_patterns
from harnessd.workspace.recoverability import RecoverabilityChecker
from harnessd.workspace.virtual_filesystem import VirtualFileSystem
from harnessd.workspace.zones import Zone, ZoneClassifier

_MAX_PATH_LENGTH = 120


def matches_glob_list(name: str, entries: Iterable[str]) -> bool:
    """Return whether `name` matches the globs in `entries`. The last match wins; `!` negates."""
    matches = [entry for entry in entries if fnmatch.fnmatchcase(name, entry.removeprefix("!"))]
    return bool(matches) and not matches[-1].startswith("!")


class CompiledPolicy:
    """A policy's path and host lists, compiled for one project."""

    def __init__(self, policy: Policy, paths: ProjectPaths) -> None:
        self.policy = policy
        self.paths = paths
        self.zones = ZoneClassifier(paths, policy.writable_paths)
        protected_paths = add_relocated_patterns(policy.protected_paths, paths)
        blocked_files = add_relocated_patterns(policy.blocked_files, paths)
        self.protected_paths = PathPatternList(protected_paths, paths.home)
        self.templates = PathPatternList(
            add_relocated_patterns(policy.templates, paths), paths.home
        )
        blocked_patterns = PathPatternList(blocked_files, paths.home, match_outside_project=True)
        self.file_finder = FileFinder(
            [blocked_patterns, self.protected_paths, self.templates], self.zones
        )
        self.blocked_files = BlockedFiles(blocked_files, paths, self.zones, self.file_finder)
        self.disposable = DisposablePaths(policy.disposable, paths.home)
        self.allowed_hosts = [host.strip().lower() for host in policy.allowed_hosts]


class EvaluationContext:
    """Mutable state while one call is evaluated.

    `filesystem` shows the files as the effects before the current one would leave them.
    """

    def __init__(
        self, compiled_policy: CompiledPolicy, call: ToolCall, is_authored: Callable[[str], bool]
    ) -> None:
        self.compiled_policy = compiled_policy
        self.policy = compiled_policy.policy
        self.paths = compiled_policy.paths
        self.call = call
        self.filesystem = VirtualFileSystem(compiled_policy.paths)
        self.recoverability = RecoverabilityChecker(
            self.filesystem, compiled_policy.zones, compiled_policy.disposable, is_authored
        )
        self.result = PolicyResult()
        self.step_findings: list[Finding] = []
        self.argv: tuple[str, ...] = ()
        self.command_text = "\n".join(
            request.command for request in call.requests if isinstance(request, RunShell)
        )
        # Whether an earlier step may have created directories that its effects do not list.
        self.may_have_new_directories = False
        # For each working directory: its resolved path if it certainly does not exist, or None.
        self._missing_paths_by_cwd: dict[str, str | None] = {}
        self._missing_cwd: str | None = None
        # For each changed path: whether this session authored all of its content.
        self.written_paths: dict[str, bool] = {}

    def begin_step(self, step: Step) -> None:
        """Make `step` the current step, with no findings."""
        self.argv, self.step_findings = step.argv, []
        if step.cwd not in self._missing_paths_by_cwd:
            is_missing = (
                not self.may_have_new_directories
                and UNKNOWN not in step.cwd
                and self.filesystem.get_kind(step.cwd) == "missing"
            )
            self._missing_paths_by_cwd[step.cwd] = (
                self.filesystem.resolve_path(step.cwd) if is_missing else None
            )
        self._missing_cwd = self._missing_paths_by_cwd[step.cwd]

    def get_zone(self, path: str) -> Zone:
        return self.compiled_policy.zones.get_zone(path, self.filesystem)

    def require_power(
        self,
        power: Power,
        summary: str,
        path: str = "",
        remedy: Remedy | str = "",
        detail: str = "",
    ) -> None:
        """Add a finding with the decision that the policy sets for `power`."""
        decision = self.policy.powers[power]
        self.add_finding(decision, power, summary, f"powers.{power}", path, remedy, detail)

    def require_network_power(
        self,
        power: Power,
        summary: str,
        host: str | None,
        remedy: Remedy | str = "",
        detail: str = "",
    ) -> None:
        """Require `power`, unless it is a network power and `host` is in `allowed_hosts`."""
        if (
            host
            and power in NETWORK_POWERS
            and matches_glob_list(host.lower().rstrip("."), self.compiled_policy.allowed_hosts)
        ):
            self.add_finding("allow", power, summary, "allowed_hosts", detail=detail)
        else:
            self.require_power(power, summary, remedy=remedy, detail=detail)

    def require_write_power(self, path: str, verb: str, is_destructive: bool = False) -> None:
        """Require `files.write`, `files.delete` or `files.write_outside` for changing `path`.

        A path in the `outside` zone requires `files.write_outside`. Otherwise `is_destructive`
        selects `files.delete`, except in the temp directory. `verb` names the operation in the
        finding.
        """
        zone_kind = self.get_zone(path).kind
        # After a `cd` that must fail, no write to that directory can succeed.
        is_unreachable = (
            self._missing_cwd is not None
            and is_within_directory(path, self._missing_cwd)
            and not is_destructive
        )
        if zone_kind == "outside" and not is_unreachable:
            remedy = (
                "Work inside the project or the temp directory, "
                "or ask the user to add the directory to writable_paths."
            )
            summary = f"{verb} {{}}, outside the project"
            self.require_power("files.write_outside", summary, path, remedy)
        else:
            is_delete = is_destructive and zone_kind != "temp"
            self.require_power("files.delete" if is_delete else "files.write", f"{verb} {{}}", path)

    def add_hard_deny(
        self, kind: str, summary: str, path: str = "", remedy: Remedy | str = ""
    ) -> None:
        """Add a `never.KIND` finding, which no policy or override can allow."""
        self.add_finding("deny", f"never.{kind}", summary, "", path, remedy)

    def add_finding(
        self,
        decision: Decision,
        rule: str,
        summary: str,
        key: str,
        path: str = "",
        remedy: Remedy | str = "",
        detail: str = "",
    ) -> None:
        """Add a finding to the current step. `path` replaces `{}` in `summary`.

        A `remedy` that suggests a command must be a Remedy. See also `Finding.copy_with_detail`.
        """
        summary = summary.replace("{}", self.format_path(path)) if path else summary
        if decision == "allow":
            remedy = ""
        text, commands = (remedy, ()) if isinstance(remedy, str) else (remedy.text, remedy.commands)
        finding = Finding(decision, rule, summary, key, path, text, self.argv, commands)
        self.step_findings.append(finding.copy_with_detail(detail))

    def record_data_loss(self, effect: Effect) -> None:
        """Record that `effect` destroys content with no other copy, so a snapshot is required."""
        if not self.result.data_loss_effects or self.result.data_loss_effects[-1] != effect:
            self.result.data_loss_effects.append(effect)

    def format_path(self, path: str) -> str:
        """Return `path` for a message: relative to the project or `~`, redacted and truncated."""
        if is_within_directory(path, self.paths.root):
            path = make_relative_path(path, self.paths.root) or "the project directory"
        elif is_within_directory(path, self.paths.home):
            path = f"~/{make_relative_path(path, self.paths.home)}".removesuffix("/")
        return escape_control_characters(mask_credentials(path), _MAX_PATH_LENGTH)
