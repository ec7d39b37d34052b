"""The mapping from the keys of alpha-omega's `config.json` to policy settings."""

from harnessd.model.powers import Power

# A power that several keys control is enabled only if all of them are true.
POWERS_BY_KEY: dict[str, tuple[Power, ...]] = {
    "actions.power_git.create_branch": ("git.branch",),
    "actions.power_git.switch_branch": ("git.branch",),
    "actions.power_git.commit": ("git.commit",),
    "actions.power_git.push": ("git.push", "git.publish"),
    "actions.power_files.read": ("files.read",),
    "actions.power_files.write": ("files.write",),
    "actions.power_files.edit": ("files.write",),
    "actions.power_files.delete": ("files.delete", "files.lose_work"),
    "actions.power_execution.bash": ("run.tests", "run.build", "run.install", "run.unknown"),
    "actions.power_execution.run_tests": ("run.tests",),
    "actions.power_execution.build": ("run.build",),
    "actions.power_execution.install_dependencies": ("run.install",),
    "actions.power_execution.mutating_fs": ("files.delete", "files.lose_work"),
    "actions.power_execution.network_egress": ("network.fetch", "network.send"),
    "actions.power_execution.db_write": ("db.write",),
    "actions.power_execution.vcs_write": ("git.commit", "git.push", "git.publish", "git.discard"),
    "actions.power_network.fetch": ("network.fetch",),
    "actions.power_network.web_search": ("network.search",),
    "actions.power_deploy.deploy_staging": ("deploy.staging",),
    "actions.power_deploy.deploy_production": ("deploy.production",),
    "actions.power_deploy.rollback": ("deploy.rollback",),
}

KEY_ALIASES = {
    "actions.power_execution.tests": "actions.power_execution.run_tests",
    "actions.power_execution.install": "actions.power_execution.install_dependencies",
    "actions.power_deploy.staging": "actions.power_deploy.deploy_staging",
    "actions.power_deploy.production": "actions.power_deploy.deploy_production",
}

RENAMED_KEYS = {
    "actions.power_execution.denylist": "denylist",
    "blocked_files": "blocked_files",
    "writable_paths": "writable_paths",
    "templates.files": "templates",
    "switch.stacks": "stacks",
    "mcp.servers": "mcp.servers",
    "mcp.urls": "mcp.urls",
    "mcp.message": "mcp.message",
    "budget.session_tokens": "gates.budget.session_tokens",
    "budget.tier_tokens": "gates.budget.tier_tokens",
    "gate.enforce": "enforce",
    "gate.protected_paths": "protected_paths",
    "gate.approval.required_for": "gates.approval.required_for",
    "gate.approval.scope": "gates.approval.scope",
    "gate.remind_each_prompt": "gates.approval.remind_each_prompt",
}

MAPPING_KEYS = ("mcp.urls", "budget.tier_tokens")  # tables with user-defined keys
GATES_BY_KEY = {"switch.meta_prompting": "approval", "gate.consolidate_on_stop": "consolidate"}
REQUIRED_SCRIPT_KEYS = {
    "switch.metrics": "scripts.metrics",
    "switch.feature_registry": "scripts.features",
}
SCRIPT_FILES = {"lint": "lint-patterns"}

UNSUPPORTED_KEYS = {
    **dict.fromkeys(
        ("name", "version", "description", "author", "templates.rule", "templates.memory_boundary"),
        "only descriptive",
    ),
    **dict.fromkeys(
        (
            "switch.neurons",
            "switch.components",
            "budget.max_active_neurons",
            "budget.compaction_threshold",
        ),
        "no such setting",
    ),
}
