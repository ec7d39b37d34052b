"""The table that maps each effect type to its check."""

from collections.abc import Callable
from typing import Any

from harnessd.credentials.redaction import mask_credentials
from harnessd.evaluation.checks import (
    copies,
    deletes,
    git_diff,
    git_discard,
    git_push,
    secret_access,
    writes,
)
from harnessd.evaluation.context import EvaluationContext
from harnessd.evaluation.remedies import build_command_remedy
from harnessd.model import effects
from harnessd.support.text import escape_control_characters

_HARD_DENY_REMEDIES = {
    "run_download": "Download it to a file and read it; then ask the user whether to run it.",
    "guard": "Ask the user to do this.",
}


def _check_power_use(context: EvaluationContext, effect: effects.PowerUse) -> None:
    remedy = build_command_remedy("Try {} instead.", effect.remedy) if effect.remedy else ""
    summary, detail = _sanitize_text(effect.summary), _sanitize_text(effect.detail)
    context.require_network_power(effect.power, summary, effect.host, remedy, detail)


def _check_forbidden_effect(context: EvaluationContext, effect: effects.ForbiddenEffect) -> None:
    remedy = _HARD_DENY_REMEDIES.get(effect.kind, "")
    context.add_hard_deny(effect.kind, _sanitize_text(effect.summary), remedy=remedy)


def _check_unknown_effect(context: EvaluationContext, effect: effects.UnknownEffect) -> None:
    context.result.has_unknown_effects = True
    name = _sanitize_text(effect.name, max_length=60)
    context.require_power("run.unknown", f"run {name}, whose effects harnessd does not know")


def _record_git_abort(context: EvaluationContext, _effect: effects.GitAbort) -> None:
    # An abort needs no power, but it changes files that the command does not name.
    context.result.has_unknown_effects = True


def _sanitize_text(text: str, max_length: int = 200) -> str:
    return text and escape_control_characters(mask_credentials(text), max_length)


# Effect types without an entry only update the simulated state for later steps.
_CHECKS_BY_EFFECT_TYPE: dict[type, Callable[[EvaluationContext, Any], None]] = {
    effects.Read: secret_access.check_read,
    effects.Search: secret_access.check_search,
    effects.SecretAccess: secret_access.check_secret_access,
    effects.Write: writes.check_write,
    effects.Copy: copies.check_copy,
    effects.Link: writes.check_link,
    effects.ChangeMode: writes.check_mode_change,
    effects.DatabaseWrite: writes.check_database_write,
    effects.Delete: deletes.check_delete,
    effects.PowerUse: _check_power_use,
    effects.ForbiddenEffect: _check_forbidden_effect,
    effects.UnknownEffect: _check_unknown_effect,
    effects.GitPatch: git_diff.check_git_diff,
    effects.GitAbort: _record_git_abort,
    effects.GitPush: git_push.check_git_push,
    **dict.fromkeys(
        (
            effects.GitRecord,
            effects.GitRestore,
            effects.GitClean,
            effects.GitRemove,
            effects.GitDrop,
        ),
        git_discard.check_git_effect,
    ),
}


def check_effect(context: EvaluationContext, effect: effects.Effect) -> None:
    """Add the findings for `effect` to the current step of `context`."""
    if check := _CHECKS_BY_EFFECT_TYPE.get(type(effect)):
        check(context, effect)
