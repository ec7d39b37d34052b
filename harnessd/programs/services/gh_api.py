"""Classifies `gh api` and `glab api` requests by method, endpoint and GraphQL operation."""

import re
from urllib.parse import unquote

from harnessd.model.effects import PowerUse
from harnessd.model.powers import Power
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource, collect_sources
from harnessd.programs.addresses import parse_host
from harnessd.programs.context import CommandContext
from harnessd.programs.services.pull_requests import build_discussion_effect

_ENDPOINT_AFFIX_PATTERN = re.compile(r"^(https?://[^/]+(/api/v\d|/api)?)?/*|/*(\?.*)?$", re.S)
_REPOSITORY_PATTERN = re.compile(
    rf"(?:repos/([^/]+/[^/]+|{UNKNOWN})|(?:projects|repositories)/([^/]+))(?:/(.*))?", re.S
)
_DISCUSSION_PATTERN = re.compile(r"(pulls|issues|merge_requests)(/.*)?")
_REVIEW_THREAD_PATTERN = re.compile(r"\w+ pulls/(comments/|[^/]+/comments(/| (.* )?in_reply_to=))")
_PULL_REQUEST_PATTERN = r"(pulls|merge_requests)/[^/]+"

# Matched against "METHOD path/inside/the/repository field=value …".
_ENDPOINTS: tuple[tuple[str, Power, str], ...] = (
    (r"DELETE  ", "deploy.destroy", "delete a hosted repository"),
    (
        r"DELETE (git/refs/heads|repository/branches)/(main|master) ",
        "git.force_push",
        "delete a main branch",
    ),
    (r"PATCH git/refs/.* force=true ", "git.force_push", "overwrite a remote branch"),
    (r"(DELETE|PATCH) git/refs/", "git.publish", "move or delete a remote branch or tag"),
    (rf"\w+ ({_PULL_REQUEST_PATTERN}/merge|merges) ", "git.publish", "merge on the remote"),
    (
        rf"\w+ {_PULL_REQUEST_PATTERN} (.* )?state(_event)?=close",
        "git.publish",
        "close a pull request",
    ),
    (
        r"\w+ (releases|deployments)[/ ](?!generate-notes)",
        "deploy.production",
        "change a release or deployment",
    ),
)
_STATE_CHANGE_PATTERN = re.compile(r"^DELETE | (event=APPROVE|state(_event)?=close)")
_GRAPHQL_STRING_OR_COMMENT_PATTERN = re.compile(r'"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|#.*')
_MUTATION_PATTERN = re.compile(r"(?:^|\})\s*mutation\b")
_MERGE_MUTATION_PATTERN = re.compile(
    r"\b(mergePullRequest|closePullRequest|enablePullRequestAutoMerge|mergeBranch|deleteRef)\b"
)


def describe_gh_api(context: CommandContext) -> None:
    address = context.operands[0].text if context.operands else ""
    endpoint = _ENDPOINT_AFFIX_PATTERN.sub("", address)
    fields = context.args.list_option_texts("--raw-field", "--field")
    method = (
        context.args.find_option_text("--method")
        or ("POST" if fields or context.args.has_option("--input") else "GET")
    ).upper()
    host = parse_host(address) if "://" in address else context.args.find_option_text("--hostname")
    files = [
        field.partition("=@")[2] for field in context.args.list_option_texts("--field")
    ] + context.args.list_option_texts("--input")
    context.record_reads([AbstractString(name) for name in files if name], "send")

    if endpoint == "graphql":
        write_effect = _build_graphql_write_effect(context)
    else:
        write_effect = (
            None
            if method in ("GET", "HEAD")
            else _build_rest_write_effect(context, method, endpoint, fields)
        )
    if write_effect:
        context.add_parts(write_effect)
        context.record_source_reads(
            collect_sources(context.args.list_values("--raw-field", "--field")), "send"
        )
    else:
        context.add_parts(
            PowerUse("network.fetch", "download from a code host", detail=context.title, host=host)
        )
        context.emit_sources(TaintSource("download", host or context.name))


def _build_rest_write_effect(
    context: CommandContext, method: str, endpoint: str, fields: list[str]
) -> PowerUse:
    if match := _REPOSITORY_PATTERN.fullmatch(endpoint):
        path = match[3] or ""
        request_line = " ".join(
            [
                method,
                path,
                *(field for field in fields if field.isprintable() and " " not in field),
                "",
            ]
        )
        for pattern, power, summary in _ENDPOINTS:
            if re.match(pattern, request_line):
                return PowerUse(power, summary, detail=context.title)
        if _DISCUSSION_PATTERN.fullmatch(path) and not _STATE_CHANGE_PATTERN.search(request_line):
            return build_discussion_effect(
                context,
                unquote(match[1] or match[2]),
                bool(_REVIEW_THREAD_PATTERN.match(request_line)),
            )
    return _build_generic_write_effect(context)


def _build_graphql_write_effect(context: CommandContext) -> PowerUse | None:
    """Return the write effect of a GraphQL request, or None for a read-only query.

    An unresolved GraphQL document counts as a mutation.
    """
    document = _GRAPHQL_STRING_OR_COMMENT_PATTERN.sub("", _read_graphql_document(context)).strip()
    if _MUTATION_PATTERN.search(document):
        merge_match = _MERGE_MUTATION_PATTERN.search(document)
        return (
            PowerUse("git.publish", "merge, close or delete on the remote", detail=context.title)
            if merge_match
            else _build_generic_write_effect(context)
        )
    return _build_generic_write_effect(context) if document.startswith(UNKNOWN) else None


def _read_graphql_document(context: CommandContext) -> str:
    for option, field in context.args.flags:
        if option in ("-f", "-F") and field.text.startswith("query="):
            text = field.text.removeprefix("query=")
            return (
                context.read_content(AbstractString(text[1:])).text
                if option == "-F" and text.startswith("@")
                else text
            )
    body = context.args.list_values("--input")
    query_match = (
        re.search(r'"query"\s*:\s*"((?:\\.|[^"\\])*)', context.read_content(body[-1]).text)
        if body
        else None
    )
    return re.sub(r"\\[nrt]", "\n", query_match[1]) if query_match else UNKNOWN


def _build_generic_write_effect(context: CommandContext) -> PowerUse:
    return PowerUse("network.send", "change something on a code host", detail=context.title)
