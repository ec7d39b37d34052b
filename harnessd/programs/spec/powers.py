"""Builds the effects of table verbs that name a power."""

import re

from harnessd.model.effects import PowerUse
from harnessd.model.powers import Power
from harnessd.model.values import AbstractString
from harnessd.programs.addresses import build_network_effects
from harnessd.programs.context import CommandContext

_DEFAULT_SUMMARIES: dict[Power, str] = {
    "run.tests": "run tests",
    "run.build": "run the project's tooling",
    "run.install": "install dependencies",
    "network.fetch": "download from another machine",
    "network.send": "act on another machine",
    "db.write": "change a database",
    "deploy.staging": "change a staging environment",
    "deploy.production": "change what may be production",
    "deploy.rollback": "roll back a deployment",
    "deploy.destroy": "tear down hosted resources",
    "system.change": "change this machine",
    "secrets.use": "use a secret",
    "secrets.print": "print a credential",
    "unreadable": "run something that cannot be read",
}
_STAGING_NAMES = frozenset(
    ("staging", "stage", "stg", "dev", "development", "preview", "test", "qa", "uat", "sandbox")
)
_PRODUCTION_NAMES = frozenset(("prod", "production", "prd", "live"))


def _build_power_use(context: CommandContext, power: Power, summary: str, remedy: str) -> PowerUse:
    if summary := summary or _DEFAULT_SUMMARIES.get(power, ""):
        return PowerUse(power, summary, remedy=remedy, detail=context.title)
    return PowerUse(power, f"run {context.title}", remedy=remedy)


def record_power_use(
    context: CommandContext,
    power: Power,
    addresses: list[AbstractString],
    summary: str,
    remedy: str,
) -> None:
    """Record a `PowerUse` of `power` with `summary` and `remedy`.

    If `power` is a network power and `addresses` is nonempty, record one use per non-loopback
    address instead, without `remedy`.
    """
    if addresses and power.startswith("network."):
        for address in addresses:
            context.add_parts(*build_network_effects(power, address.text, summary))
    else:
        context.add_parts(_build_power_use(context, power, summary, remedy))


def build_deployment_effect(
    context: CommandContext, names: list[AbstractString], summary: str, remedy: str = ""
) -> PowerUse:
    """Return a `deploy.staging` or `deploy.production` use, based on `names`.

    The power is `deploy.staging` only if `names` contain a word in `_STAGING_NAMES` and no word in
    `_PRODUCTION_NAMES`.
    """
    name_parts = set(re.findall("[a-z]+", " ".join(name.text for name in names).lower()))
    power: Power = (
        "deploy.staging"
        if name_parts & _STAGING_NAMES and not name_parts & _PRODUCTION_NAMES
        else "deploy.production"
    )
    return _build_power_use(context, power, summary, remedy)
