"""The counters and project states that `harnessd status` prints."""

import os
import threading
import time
from collections import Counter, defaultdict, deque
from typing import Any

from harnessd.daemon.project_registry import ProjectRegistry
from harnessd.engine.overrides import find_pause_expiry
from harnessd.engine.project import ProjectRuntime
from harnessd.model.events import Event
from harnessd.model.powers import STRICTNESS
from harnessd.model.verdicts import HookResponse
from harnessd.shims.forward import __version__
from harnessd.trail.store import Trail

_LATENCY_SAMPLE_COUNT = 1000


class DaemonStatistics:
    def __init__(self) -> None:
        self._started_at = time.monotonic()
        self._lock = threading.Lock()
        self._counts_by_root: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._last_event_by_root: dict[str, dict[str, Any]] = {}
        self._latencies_seconds: deque[float] = deque(maxlen=_LATENCY_SAMPLE_COUNT)

    def record_event(
        self, root: str, event: Event, response: HookResponse, latency_seconds: float
    ) -> None:
        with self._lock:
            self._last_event_by_root[root] = {
                "event": event.name,
                "host": event.host,
                "at": time.time(),
            }
            if event.kind == "pre_tool":
                self._counts_by_root[root][response.decision] += 1
                self._latencies_seconds.append(latency_seconds)

    def build_status(self, projects: ProjectRegistry, trail: Trail) -> dict[str, Any]:
        project_statuses = [
            self._build_project_status(project)
            for project in {
                project.paths.root: project for project in projects.list_projects()
            }.values()
        ]
        with self._lock:
            latencies = sorted(self._latencies_seconds)
            total_counts = sum(self._counts_by_root.values(), Counter[str]())
        quantiles = {"median": 0.5, "p99": 0.99} if latencies else {}
        return {
            "running": True,
            "pid": os.getpid(),
            "version": __version__,
            "uptime_seconds": round(time.monotonic() - self._started_at, 1),
            "counts": {decision: total_counts[decision] for decision in STRICTNESS},
            "latency_ms": {
                name: round(latencies[int(len(latencies) * quantile)] * 1000, 2)
                for name, quantile in quantiles.items()
            },
            "trail_error": trail.database.last_error,
            "projects": project_statuses,
        }

    def _build_project_status(self, project: ProjectRuntime) -> dict[str, Any]:
        root, loaded_policy = project.paths.root, project.policy_loader.load_current_policy()
        with self._lock:
            counts = {decision: self._counts_by_root[root][decision] for decision in STRICTNESS}
        return {
            "root": root,
            "policy": str(loaded_policy.layers[-1].path),
            "preset": loaded_policy.policy.preset,
            "enforce": loaded_policy.policy.enforce,
            "reloaded_at": loaded_policy.loaded_at,
            "reload_error": loaded_policy.error,
            "waiting_for_trust": loaded_policy.untrusted_changes,
            "paused_until": find_pause_expiry(project.trail, root),
            "last_event": self._last_event_by_root.get(root),
            "counts": counts,
            "log_error": project.gate_log.last_error,
        }
