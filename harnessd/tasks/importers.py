"""Import the task lists of other harnesses. An imported `done` never counts as verified."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast, get_args

from harnessd.model.hosts import HOST_LAYOUTS
from harnessd.model.tasks import Ledger, Task, TaskState, Tier
from harnessd.support.errors import HarnessError
from harnessd.support.json_store import read_json
from harnessd.tasks.mutations import compute_next_task_number

AUTONOMOUS_FEATURES_FILE = ".autonomous/FEATURES.json"
AUTONOMOUS_SOURCE_PREFIX = "autonomous:"
_DEFAULT_IMPORT_GLOBS = (
    AUTONOMOUS_FEATURES_FILE,
    "features.json",
    ".alpha-omega/features.json",
    ".relay/chain-*.json",
)
HOST_DIRECTORIES = tuple(layout.project_directory for layout in HOST_LAYOUTS.values())
_PROGRAM_ALTERNATIVES = (
    r"\[\[?|!|test|true|grep|rg|jq|diff|cmp|ls|cat|cd|curl|git|gh|make|just|bash|sh|env|timeout"
    r"|docker|node|npm|npx|pnpm|yarn|bun|deno|tsc|eslint|jest|vitest|python[\d.]*|pytest|uv|tox"
    r"|ruff|mypy|go|cargo|mvn|gradle|dotnet|swift|mix|ruby|bundle|rake|rspec|php|composer"
    r"|shellcheck|bats|\.{1,2}/\S+|\w+/\S+\.sh"
)
_COMMAND_PATTERN = re.compile(rf"(?:\w+=\S* )*(?:{_PROGRAM_ALTERNATIVES})(?:\s|$)")
_PROSE_PATTERN = re.compile(
    r"\s(?:is|are|passes|succeeds|exits|returns|shows|prints|should|must|works)(?:\s|\.?$)"
)
_QUOTED_STRING_PATTERN = re.compile(r"'[^']*'|\"[^\"]*\"")

FeatureEntry = dict[str, Any]


def list_importable_files(root: str) -> list[Path]:
    patterns = [
        *_DEFAULT_IMPORT_GLOBS,
        *(
            f"{host_directory}{subdirectory}/features.json"
            for host_directory in HOST_DIRECTORIES
            for subdirectory in ("", "/memory")
        ),
    ]
    return [path for pattern in patterns for path in sorted(Path(root).glob(pattern))]


def read_tasks(path: Path) -> list[Task]:
    """Parse `path` as a FEATURES.json, a features.json or a relay chain, by its structure."""
    data = read_json(path, object)
    if isinstance(data, list):
        tasks = [
            _parse_autonomous_task(entry, key) for key, entry in _require_keyed_entries(path, data)
        ]
    elif isinstance(data, dict) and "features" in data:
        tasks = [
            _parse_alpha_omega_task(entry, key)
            for key, entry in _require_keyed_entries(path, data["features"])
        ]
    elif isinstance(data, dict) and "chain_id" in data:
        tasks = [
            _parse_relay_task(entry, key, data["chain_id"])
            for key, entry in _require_keyed_entries(path, data.get("tasks"))
        ]
    else:
        raise HarnessError(
            f"{path} is not a FEATURES.json, a features.json or a relay chain. Pass one of those."
        )
    for task in tasks:
        if not task.title:
            raise HarnessError(f"{path}: the entry {task.id} has no name or description. Add one.")
        task.criteria = task.criteria or ([] if task.acceptance_command else [task.title])
    return tasks


def merge_imported_tasks(ledger: Ledger, tasks: list[Task]) -> list[Task]:
    """Add to `ledger` the `tasks` whose source was not imported before, and return them.

    A task whose id is empty or already in use gets a generated id.
    """
    sources, used_ids = (
        {task.source for task in ledger.tasks},
        {task.id.casefold() for task in ledger.tasks},
    )
    added_tasks = [task for task in tasks if task.source not in sources]
    tasks_needing_id = []
    for task in added_tasks:
        task.id = re.sub(r"[^\w.+-]+", "-", task.id).strip("-.+")[:100]
        if not task.id or task.id.casefold() in used_ids:
            tasks_needing_id.append(task)
        used_ids.add(task.id.casefold())
    ledger.tasks += added_tasks
    for number, task in enumerate(tasks_needing_id, compute_next_task_number(ledger)):
        task.id = f"T{number}"
    return added_tasks


def iter_keyed_features(entries: list[FeatureEntry]) -> Iterator[tuple[str, FeatureEntry]]:
    """Yield each of `entries` with a unique key: its id, numbered if repeated or missing."""
    count_by_id: dict[str, int] = {}
    for entry in entries:
        entry_id = str(entry.get("id") or "")
        count_by_id[entry_id] = count_by_id.get(entry_id, 0) + 1
        yield (
            (
                entry_id
                if entry_id and count_by_id[entry_id] == 1
                else f"{entry_id or 'entry'}-{count_by_id[entry_id]}"
            ),
            entry,
        )


def _require_keyed_entries(path: Path, entries: object) -> Iterator[tuple[str, FeatureEntry]]:
    if not (
        isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)
    ):
        raise HarnessError(f"{path} must contain a non-empty list of JSON objects. Fix the file.")
    return iter_keyed_features(entries)


def _parse_autonomous_task(entry: FeatureEntry, key: str) -> Task:
    return Task(
        id=key,
        title=_coerce_text(entry.get("description")) or _coerce_text(entry.get("id")),
        state="done" if entry.get("passes") is True else "planned",
        criteria=_coerce_lines(entry.get("steps")),
        priority=_coerce_int(entry.get("priority"), 100),
        source=AUTONOMOUS_SOURCE_PREFIX + key,
    )


def _parse_alpha_omega_task(entry: FeatureEntry, key: str) -> Task:
    status, tier = (
        _coerce_text(entry.get("status")).lower(),
        _coerce_text(entry.get("tier")).upper(),
    )
    return Task(
        id=key,
        title=_coerce_text(entry.get("name")),
        state=cast(TaskState, status) if status in get_args(TaskState) else "proposed",
        criteria=_coerce_lines(entry.get("acceptance")),
        tier=cast(Tier, tier) if tier in get_args(Tier) else None,
        notes=[
            f"{name}: {_coerce_text(entry[name])}"
            for name in ("spec", "plan", "evals")
            if _coerce_text(entry.get(name))
        ],
        source=f"alpha-omega:{key}",
    )


def _parse_relay_task(entry: FeatureEntry, key: str, chain_id: object) -> Task:
    acceptance_text = _coerce_text(entry.get("acceptance"))
    command = (
        acceptance_text[1:-1] if re.fullmatch(r"`[^`]+`", acceptance_text) else acceptance_text
    )
    # The field holds either a command or prose. Ambiguous text counts as prose, which is never run.
    is_command = _COMMAND_PATTERN.match(command) and not _PROSE_PATTERN.search(
        _QUOTED_STRING_PATTERN.sub("", command)
    )
    return Task(
        id=key,
        title=_coerce_text(entry.get("desc")),
        state="done" if entry.get("state") in ("done", "verified") else "planned",
        acceptance_command=command if is_command else "",
        criteria=[] if is_command else _coerce_lines(acceptance_text),
        priority=1000 if key == "T-ship" else 100,
        source=f"relay:{chain_id}:{key}",
    )


def _coerce_text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _coerce_lines(value: object) -> list[str]:
    return [
        line for line in map(_coerce_text, value if isinstance(value, list) else [value]) if line
    ]


def _coerce_int(value: object, default: int) -> int:
    try:
        return round(float(str(value)))
    except ValueError, OverflowError:
        return default
