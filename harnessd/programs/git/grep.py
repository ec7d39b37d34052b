"""The handler for `git grep`."""

from msgspec import structs

from harnessd.model.effects import Search, Selection, UnknownEffect
from harnessd.programs.git.context import GitCommandContext
from harnessd.programs.local.regex_translation import RegexSyntax, translate_regex


def _describe_grep(git: GitCommandContext) -> None:
    args = git.args
    git.record_repository_read()
    if args.has_option("-O"):
        git.add_parts(UnknownEffect("git with a custom pager"))
    if args.has_option("-l", "-L", "-c", "-q"):
        return
    has_pattern_option = args.has_option("-e", "-f")
    raw_patterns, pathspecs = (
        (args.list_option_texts("-e"), git.operand_texts)
        if has_pattern_option
        else (git.operand_texts[:1], git.operand_texts[1:])
    )
    syntax: RegexSyntax = (
        "fixed" if args.has_option("-F") else "extended" if args.has_option("-E", "-P") else "basic"
    )
    expressions = [
        translate_regex(line, syntax) for pattern in raw_patterns for line in pattern.split("\n")
    ]
    can_match_any_line = None in expressions or args.has_option("-v", "-f", "--not")
    patterns = (
        None
        if can_match_any_line
        else tuple(
            "(?i)" * args.has_option("-i") + (expression or "") for expression in expressions
        )
    )
    includes_untracked = args.has_option("--untracked", "--no-index")
    includes_ignored = args.has_option("--no-exclude-standard") or (
        args.has_option("--no-index") and not args.has_option("--exclude-standard")
    )
    excluded = tuple(
        path.removeprefix(f"{git.cwd}/") for path in git.resolve_pathspecs(pathspecs)[1]
    )
    selection = Selection(
        exclude=excluded, includes_ignored=includes_ignored, includes_untracked=includes_untracked
    )
    paths = git.resolve_pathspecs(pathspecs)[0]
    globs = tuple(path.rpartition("/")[2] for path in paths if "*" in path)
    existing_paths = [path for path in paths if git.get_kind(path) != "missing"]
    if globs or not existing_paths:
        git.add_parts(
            Search(git.cwd, patterns, structs.replace(selection, include=globs), "':!{}'")
        )
    for path in existing_paths:
        if git.get_kind(path) == "directory":
            git.add_parts(Search(path, patterns, selection, "':!{}'"))
        elif git.get_kind(path, follow_links=False) == "file":
            git.add_parts(
                Search(
                    git.resolve_path(f"{path}/.."),
                    patterns,
                    structs.replace(selection, include=(f"/{path.rpartition('/')[2]}",)),
                )
            )


SUBCOMMAND_HANDLERS = {"grep": _describe_grep}
