"""`harnessd why`: the settings that caused a decision, and the edits that would change it."""

import json
import os

from msgspec import Struct, structs

from harnessd.evaluation.policy_loader import PolicyLoader
from harnessd.evaluation.user_rules import build_denylist_finding
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.verdicts import SECRET_POWERS, Finding
from harnessd.policy.edits import build_allow_edit
from harnessd.policy.provenance import PolicySetting, iter_policy_settings
from harnessd.support.paths import is_within_directory
from harnessd.trail.records import DecisionRecord
from harnessd.workspace.path_patterns import PathPatternList, add_relocated_patterns


class DecisionCause(Struct, frozen=True):
    rule: str
    set_by: str
    advice: str
    edit: str = ""  # TOML


class Explanation(Struct, frozen=True):
    causes: list[DecisionCause]
    once: str  # the command that allows the call once; empty if there is none


def list_blocking_findings(record: DecisionRecord) -> list[Finding]:
    """Return the `ask` and `deny` findings of `record`."""
    return [finding for finding in record.findings if finding.decision != "allow"]


def explain_decision(record: DecisionRecord, paths: ProjectPaths) -> Explanation:
    """Return the setting behind each `ask` or `deny` of `record`, and how to change it.

    If the decision can be overridden, the result also has the command that allows the call once.
    """
    loader = PolicyLoader(paths)
    loaded_policy = loader.load_current_policy()
    settings = list(iter_policy_settings(loaded_policy.policy, loaded_policy.layers))
    causes = []
    for finding in list_blocking_findings(record):
        setting = _find_setting(finding, settings, paths)
        set_by = _format_setting(setting) if setting else finding.key or "harnessd itself"
        if finding.path and finding.power in SECRET_POWERS:
            blocked_setting = _find_setting(
                structs.replace(finding, key="blocked_files"), settings, paths
            )
            set_by += f"; and {_format_setting(blocked_setting)}" if blocked_setting else ""
        if edit := build_allow_edit(finding, record.tool, record.subject, paths):
            scope = "" if edit.is_narrow else ", which covers every such call"
            advice = f"put this in {loader.project_path}{scope}:"
        elif finding.key:
            advice = f"remove or change that entry of {finding.key}"
        else:
            advice = "no policy allows this; the user can do it in their own terminal"
        toml_text = edit.toml_text if edit else ""
        causes.append(DecisionCause(finding.rule, set_by, advice, toml_text))
    is_overridable = (
        record.decision != "allow"
        and record.fingerprint
        and all(finding.is_overridable for finding in record.findings)
    )
    return Explanation(
        list(dict.fromkeys(causes)), f"harnessd allow {record.id}" if is_overridable else ""
    )


def _find_setting(
    finding: Finding, settings: list[PolicySetting], paths: ProjectPaths
) -> PolicySetting | None:
    """Return the last of `settings` whose key and value match `finding`, or None.

    The value is compared only for the denylist and for path patterns.
    """
    candidates = [setting for setting in settings if setting.key == finding.key]

    def is_matching_setting(setting: PolicySetting) -> bool:
        if finding.key == "denylist":
            return build_denylist_finding(setting.value).summary == finding.summary
        if finding.key not in ("blocked_files", "protected_paths", "templates"):
            return True
        patterns = add_relocated_patterns([setting.value], paths)
        pattern_list = PathPatternList(patterns, paths.home, match_outside_project=True)
        project_root = paths.root if is_within_directory(finding.path, paths.root) else None
        return pattern_list.matches_path(finding.path, project_root, os.path.isdir(finding.path))

    return next(filter(is_matching_setting, reversed(candidates)), None)


def _format_setting(setting: PolicySetting) -> str:
    value = setting.value["decision"] if isinstance(setting.value, dict) else setting.value
    value_text = json.dumps(value, ensure_ascii=False)
    return f"{setting.key} = {value_text} in {setting.layer}, {setting.source_location}"
