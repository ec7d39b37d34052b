"""Keep observing a project while a question is open, because the user may save files meanwhile.

No host reports the moment at which the user approves a call.
"""

import threading
import time
from collections.abc import Callable

_MAX_OPEN_QUESTIONS = 8
_MAX_OPEN_SECONDS = 3600
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 0.05, 1
_MAX_CPU_SHARE = 0.1


class QuestionWatcher:
    """Calls `observe_question(id)` repeatedly for each open question, until that returns False."""

    def __init__(self, observe_question: Callable[[str], bool]) -> None:
        self._observe_question = observe_question
        self._lock = threading.Lock()
        self._questions: dict[str, tuple[str, float]] = {}  # the session and opening time, by ID
        self._is_running = False

    def open_question(self, checkpoint_id: str, session: str) -> None:
        with self._lock:
            self._questions[checkpoint_id] = session, time.monotonic()
            if len(self._questions) > _MAX_OPEN_QUESTIONS:
                del self._questions[next(iter(self._questions))]
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._poll_questions, daemon=True).start()

    def close_question(self, checkpoint_id: str) -> None:
        with self._lock:
            self._questions.pop(checkpoint_id, None)

    def close_session_questions(self, session: str) -> None:
        with self._lock:
            self._questions = {
                key: value for key, value in self._questions.items() if value[0] != session
            }

    def _poll_questions(self) -> None:
        interval_seconds = _MIN_INTERVAL_SECONDS
        while True:
            time.sleep(interval_seconds)
            with self._lock:
                if not (questions := dict(self._questions)):
                    self._is_running = False
                    return
            started_at = time.monotonic()
            for checkpoint_id, (_, opened_at) in questions.items():
                if started_at - opened_at > _MAX_OPEN_SECONDS or not self._observe_question(
                    checkpoint_id
                ):
                    self.close_question(checkpoint_id)
            # Poll often while a question is new, and never for more than a share of the time.
            age_seconds = started_at - max(opened_at for _, opened_at in questions.values())
            interval_seconds = max(
                min(age_seconds / 60, _MAX_INTERVAL_SECONDS),
                _MIN_INTERVAL_SECONDS,
                (time.monotonic() - started_at) / _MAX_CPU_SHARE,
            )
