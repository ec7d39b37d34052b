"""The handler for `harnessd ballot`, whose `--out` is evaluated as an ordinary write."""

from harnessd.model.effects import PowerUse
from harnessd.programs.context import CommandContext
from harnessd.programs.option_parser import OptionParser

_OPTIONS = OptionParser("--out= --timeout-min= --phase-dir= --check --list --json")


def describe_harnessd_ballot(context: CommandContext) -> None:
    args = _OPTIONS.parse_argv(context.command.argv[1:])
    context.record_reads(args.operands[1:], "show")
    if not args.has_option("--check", "--list"):
        context.add_parts(PowerUse("run.build", "show a ballot to the user"))
        # The command overwrites only a copy of archived answers, so no content is lost.
        context.record_write(args.find_option_text("--out") or "", "append")
