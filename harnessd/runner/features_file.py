"""Keep `.autonomous/FEATURES.json` consistent with the ledger."""

import contextlib
import json
from pathlib import Path

from harnessd.model.tasks import Ledger, Task
from harnessd.support.errors import HarnessError
from harnessd.support.files import write_file_atomically
from harnessd.support.json_store import read_json
from harnessd.tasks import importers
from harnessd.tasks.importers import AUTONOMOUS_SOURCE_PREFIX, FeatureEntry


class FeaturesFile:
    def __init__(self, directory: str) -> None:
        self._path = Path(directory, importers.AUTONOMOUS_FEATURES_FILE)
        # The entries as imported, by task source. The agent may edit the file.
        self._entries: dict[str, FeatureEntry] = {}

    def import_tasks(self, ledger: Ledger) -> list[Task]:
        if not self._path.exists() or read_json(self._path, object) == []:
            return []
        tasks = importers.read_tasks(self._path)
        self._entries = self._read_entries()
        return importers.merge_imported_tasks(ledger, tasks)

    def is_task_marked_passing(self, task: Task) -> bool:
        return self._read_entries().get(task.source, {}).get("passes") is True

    def sync_from_ledger(self, ledger: Ledger) -> None:
        """Update the features file from the imported tasks in `ledger`, if it differs.

        An entry's `passes` field is true if the task's state is `done`.
        """
        entries = dict(self._entries)
        for task in (
            task for task in ledger.tasks if task.source.startswith(AUTONOMOUS_SOURCE_PREFIX)
        ):
            feature_id = task.source.removeprefix(AUTONOMOUS_SOURCE_PREFIX)
            default_entry = {
                "id": feature_id,
                "priority": task.priority,
                "description": task.title,
                "steps": task.criteria,
            }
            entries[task.source] = entries.get(task.source, default_entry) | {
                "passes": task.state == "done"
            }
        if entries and entries != self._read_entries():
            text = json.dumps(list(entries.values()), indent=2, ensure_ascii=False)
            write_file_atomically(self._path, f"{text}\n".encode())

    def read_test_command(self) -> str:
        """Return `test_command` from `.autonomous/config.json`, or an empty string."""
        with contextlib.suppress(HarnessError):
            command = read_json(self._path.with_name("config.json"), FeatureEntry).get(
                "test_command"
            )
            return command.strip() if isinstance(command, str) else ""
        return ""

    def _read_entries(self) -> dict[str, FeatureEntry]:
        with contextlib.suppress(HarnessError):
            return {
                AUTONOMOUS_SOURCE_PREFIX + key: entry
                for key, entry in importers.iter_keyed_features(
                    read_json(self._path, list[FeatureEntry])
                )
            }
        return {}
