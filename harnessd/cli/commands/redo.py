"""The `harnessd redo` command."""

from harnessd.cli import restore_helpers
from harnessd.cli.output import JsonFlag
from harnessd.cli.restore_helpers import ForceFlag, YesFlag
from harnessd.support.errors import HarnessError
from harnessd.undo.plan import RestorePlanner


def redo_restore(
    is_confirmed: YesFlag = False, is_forced: ForceFlag = False, as_json: JsonFlag = False
) -> None:
    """Reverse the last undo or rewind. Repeat it to reverse earlier ones."""
    with restore_helpers.open_history() as history:
        planner = RestorePlanner(history, is_forced=is_forced)
        for checkpoint in reversed(history.checkpoints):
            if checkpoint.kind == "restore" and not history.is_reverted(checkpoint):
                plan = planner.plan_undo(checkpoint)
                if plan.changes or plan.left_alone:
                    restore_helpers.restore_with_confirmation(
                        history, plan, "redo", is_confirmed, as_json
                    )
                    return
    raise HarnessError("There is no undo or rewind to reverse.")


COMMAND = redo_restore
