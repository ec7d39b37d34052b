"""Reload policies when they are saved, so that no call waits for a reload and `status` is current.

A watch stops reporting when its directory is recreated, so every decision also checks the files'
timestamps.
"""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

lazy import watchfiles

from harnessd.engine.project import ProjectRuntime

_WATCH_DELAY_SECONDS = 0.3


class PolicyWatcher:
    def __init__(self, list_projects: Callable[[], list[ProjectRuntime]]) -> None:
        self._list_projects = list_projects
        self._projects_changed = threading.Event()
        threading.Thread(target=self._run_watch_loop, daemon=True).start()

    def refresh_watches(self) -> None:
        """Signal the file watcher to restart with the current projects' directories."""
        self._projects_changed.set()

    def _run_watch_loop(self) -> None:
        while self._projects_changed.wait():
            time.sleep(_WATCH_DELAY_SECONDS)  # Let the call that opened the project finish first.
            self._projects_changed.clear()
            try:
                self._watch_directories()
            except Exception:
                logging.exception("failed to watch the policy directories")

    def _watch_directories(self) -> None:
        loaders = [project.policy_loader for project in self._list_projects()]
        directories = {
            path
            for loader in loaders
            for path in (
                loader.project_path.parent,
                loader.user_path.parent,
                loader.programs_directory,
            )
        }
        if not (existing_directories := list(filter(Path.is_dir, directories))):
            return
        for _ in watchfiles.watch(
            *existing_directories,
            watch_filter=lambda _, path: path.endswith(".toml"),
            recursive=False,
            debounce=200,
            step=100,
            stop_event=self._projects_changed,
        ):
            for loader in loaders:
                loader.load_current_policy()
