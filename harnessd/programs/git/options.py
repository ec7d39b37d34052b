"""Declarations of the git options that take a value or have spellings that affect a decision."""

from collections.abc import Sequence
from functools import cache

from harnessd.model.values import AbstractString
from harnessd.programs.option_parser import OptionParser, ParsedArguments

GLOBAL_OPTIONS = OptionParser(
    "-C= -c= --git-dir= --work-tree= --namespace= --config-env= --attr-source= -h|--help "
    "-v|--version"
)

_DIFF_OPTIONS = (
    "-p|-u|--patch -s|--no-patch -S= -G= -L= -O= -I= -n|--max-count= -U? -M? -C? -B? -l? "
    "--output= --grep= --author= --committer= --since|--after= --until|--before= --skip= "
    "--diff-filter= --cached|--staged"
)
_MERGE_OPTIONS = (
    "-m|--message= -F|--file= -s|--strategy= -X|--strategy-option= -S? --no-verify --into-name="
)
_TRANSFER_OPTIONS = (
    "--depth= --deepen= --shallow-since= --shallow-exclude= -j|--jobs= --upload-pack= "
    "--filter= --refmap="
)
_LISTING_OPTIONS = "--sort= --format= --points-at= --contains --no-contains --merged --no-merged"
_OPTIONS_BY_SUBCOMMAND = {
    "add": (
        "-n|--dry-run -f|--force -A|--all -u|--update -p|--patch -N|--intent-to-add --chmod= "
        "--pathspec-from-file="
    ),
    "am": "-n|--no-verify -p? -C? -S? --directory= --exclude= --include=",
    "apply": "-p= -C= --directory= --exclude= --include= --whitespace= -R|--reverse",
    "archive": "-o|--output= --format= --prefix= --remote= --add-file= -l|--list",
    "blame": "-L= -S= -M? -C? --contents= --ignore-rev= --ignore-revs-file= --date=",
    "branch": (
        "-d|--delete -D -f|--force -m|--move -M -c|--copy -C -r|--remotes -a|--all -l|--list "
        "-v|--verbose -u|--set-upstream-to= --unset-upstream --show-current --edit-description "
        f"{_LISTING_OPTIONS}"
    ),
    "checkout": (
        "-b= -B= --orphan= -f|--force -p|--patch -t|--track -d|--detach -2|--ours -3|--theirs "
        "-m|--merge --conflict= --pathspec-from-file="
    ),
    "checkout-index": "-f|--force -a|--all --prefix=",
    "cherry-pick": "-m|--mainline= --strategy= -X|--strategy-option= -n|--no-commit -S?",
    "clean": "-f|--force -n|--dry-run -i|--interactive -q|--quiet -e|--exclude=",
    "clone": (
        "-b|--branch= -o|--origin= -c|--config= -u= --reference= --template= "
        f"--separate-git-dir= {_TRANSFER_OPTIONS}"
    ),
    "commit": (
        "-m|--message= -F|--file= -C|--reuse-message= -c|--reedit-message= -t|--template= "
        "--author= --date= --fixup= --squash= --trailer= --cleanup= -a|--all -n|--no-verify "
        "--no-edit --amend -S? -u? -i|--include --dry-run --pathspec-from-file="
    ),
    "config": (
        "-f|--file= --blob= --type= --default= --comment= --value= -l|--list -e|--edit --global "
        "--system"
    ),
    "fetch": f"{_TRANSFER_OPTIONS} -o|--server-option= -f|--force -p|--prune --dry-run",
    "format-patch": "-o|--output-directory= --stdout --subject-prefix= --to= --cc= -v=",
    "grep": (
        "-e= -f= -A|--after-context= -B|--before-context= -C|--context= -m|--max-count= "
        "--max-depth= --threads= -i|--ignore-case -v|--invert-match -F|--fixed-strings "
        "-E|--extended-regexp -P|--perl-regexp -c|--count -l|--files-with-matches|--name-only "
        "-L|--files-without-match -q|--quiet -W|--function-context -p|--show-function "
        "-w|--word-regexp -O|--open-files-in-pager?"
    ),
    "init": "-b|--initial-branch= --template= --separate-git-dir= --object-format=",
    "ls-files": (
        "-o|--others -m|--modified -d|--deleted -c|--cached -i|--ignored -x|--exclude= "
        "-X|--exclude-from="
    ),
    "ls-remote": "--upload-pack= --sort= -o=",
    "merge": _MERGE_OPTIONS,
    "mv": "-f|--force -n|--dry-run",
    "pull": (
        f"{_TRANSFER_OPTIONS} -s|--strategy= -X|--strategy-option= -r|--rebase? -S? --no-verify "
        "--dry-run"
    ),
    "push": (
        "-f|--force --force-with-lease --force-if-includes -d|--delete -n|--dry-run "
        "-u|--set-upstream --mirror --all|--branches --tags --follow-tags --prune --no-verify "
        "-o|--push-option= --repo= --receive-pack|--exec="
    ),
    "rebase": (
        "--onto= -x|--exec= -s|--strategy= -X|--strategy-option= -i|--interactive -S? -C= "
        "--no-verify"
    ),
    "reflog": "-n|--dry-run",
    "remote": "-t= -m= -v|--verbose",
    "reset": "--hard --soft --mixed --merge --keep -q|--quiet -p|--patch --pathspec-from-file=",
    "restore": (
        "-s|--source= -S|--staged -W|--worktree -p|--patch -2|--ours -3|--theirs -m|--merge "
        "--conflict= --pathspec-from-file="
    ),
    "rm": "-f|--force -n|--dry-run --cached --pathspec-from-file=",
    "stash": (
        "-m|--message= -u|--include-untracked -a|--all -k|--keep-index -p|--patch -S|--staged "
        "-q|--quiet --pathspec-from-file="
    ),
    "submodule": "-b|--branch= --name= --reference= --depth= -j|--jobs= -f|--force",
    "subtree": "-P|--prefix= -m|--message= -b|--branch=",
    "switch": (
        "-c|--create= -C|--force-create= --orphan= -f|--force|--discard-changes -d|--detach "
        "-t|--track"
    ),
    "tag": (
        "-m|--message= -F|--file= -u|--local-user= -d|--delete -f|--force -l|--list -n? "
        f"-v|--verify -a|--annotate {_LISTING_OPTIONS}"
    ),
    "update-ref": "-m= -d",
    "worktree": "-b= -B= -f|--force -d|--detach -n|--dry-run --reason= --expire=",
    **dict.fromkeys(
        ("diff", "log", "show", "whatchanged", "diff-index", "diff-files", "diff-tree", "shortlog"),
        _DIFF_OPTIONS,
    ),
}
_OPTIONS_BY_SUBCOMMAND |= {
    "revert": _OPTIONS_BY_SUBCOMMAND["cherry-pick"],
    "stage": _OPTIONS_BY_SUBCOMMAND["add"],
    "annotate": _OPTIONS_BY_SUBCOMMAND["blame"],
}
# Abbreviations are expanded only for subcommands whose destructive options are all declared.
# Elsewhere, a prefix cannot be distinguished from an undeclared option.
_SUBCOMMANDS_WITH_ABBREVIATIONS = (
    "add",
    "branch",
    "checkout",
    "clean",
    "commit",
    "push",
    "reset",
    "restore",
    "rm",
    "stash",
    "switch",
)


@cache
def _get_option_parser(subcommand: str) -> OptionParser:
    return OptionParser(
        _OPTIONS_BY_SUBCOMMAND.get(subcommand, ""),
        abbreviated=subcommand in _SUBCOMMANDS_WITH_ABBREVIATIONS,
    )


def parse_subcommand(
    subcommand: str, argv: Sequence[AbstractString], stop_after_operands: int | None = None
) -> ParsedArguments:
    return _get_option_parser(
        subcommand if subcommand in _OPTIONS_BY_SUBCOMMAND else ""
    ).parse_argv(argv, stop_after_operands)


def parse_git_argv(argv: Sequence[AbstractString]) -> ParsedArguments:
    """Parse `argv`, the arguments after `git`, with the subcommand as the first operand.

    The global options are dropped unless there is no subcommand. `branch -D` becomes `branch -d
    -f`.
    """
    global_args = GLOBAL_OPTIONS.parse_argv(argv, stop_after_operands=1)
    if not global_args.operands:
        return global_args
    subcommand, *rest = global_args.operands
    parsed = parse_subcommand(subcommand.text, rest)
    parsed.operands.insert(0, subcommand)
    if subcommand.text == "branch" and parsed.has_option("-D"):
        parsed.flags = [
            *(flag for flag in parsed.flags if flag[0] != "-D"),
            ("-d", AbstractString("")),
            ("-f", AbstractString("")),
        ]
    return parsed
