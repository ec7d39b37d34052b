"""Step limits for script files, so that a long script does not exhaust a tool call's budget."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from harnessd.analysis.step_recorder import StepRecorder
from harnessd.model.effects import UnknownEffect
from harnessd.model.filesystem import LimitExceededError
from harnessd.shell.interpreter.context import CallSite
from harnessd.shell.limits import MAX_FILE_STEPS


class StepLimiter:
    """Truncates the analysis of script files that the tool call itself did not write."""

    def __init__(self, recorder: StepRecorder) -> None:
        self.recorder = recorder
        self._is_script_limit_active = False

    @contextmanager
    def limit_script_steps(self, site: CallSite, step: int) -> Iterator[None]:
        """Limit the analysis of the script `site.file` to MAX_FILE_STEPS steps.

        Record an `UnknownEffect` in `step` if the limit is exceeded. A nested script shares the
        outer script's limit. Inline code and files that the tool call wrote get no separate limit.
        """
        if (
            self._is_script_limit_active
            or site.file is None
            or site.file in self.recorder.written_paths
        ):
            yield
            return
        self._is_script_limit_active = True
        try:
            with self._limit_steps(MAX_FILE_STEPS, site, lambda: step):
                yield
        finally:
            self._is_script_limit_active = False

    def limit_loop_steps(self, site: CallSite, cwd: str) -> AbstractContextManager[None]:
        """Return a context manager that limits a loop to 3/4 of the remaining steps.

        The limit applies only inside a script file that the tool call did not write.
        """
        if not self._is_script_limit_active or site.file in self.recorder.written_paths:
            return nullcontext()
        return self._limit_steps(
            self.recorder.budget.steps.remaining * 3 // 4,
            site,
            lambda: self.recorder.begin_step((), cwd, site),
        )

    @contextmanager
    def _limit_steps(
        self, max_steps: int, site: CallSite, get_step: Callable[[], int]
    ) -> Iterator[None]:
        """Abort the `with` block if it consumes more than `max_steps` steps.

        On abort, add an `UnknownEffect` to the step whose index `get_step()` returns.
        """
        steps, is_exhausted = self.recorder.budget.steps, False
        with steps.limit_remaining_units(max_steps):
            try:
                yield
            except LimitExceededError:
                is_exhausted = steps.remaining < 0
                if not is_exhausted:
                    raise
        if is_exhausted:
            steps.consume_units()
            self.recorder.add_effect(UnknownEffect(site.file or ""), site, get_step())
