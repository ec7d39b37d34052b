"""Handlers for curl, wget and HTTPie."""

import posixpath
import re
from collections.abc import Sequence
from urllib.parse import unquote

from harnessd.model.effects import PowerUse
from harnessd.model.values import (
    UNKNOWN,
    AbstractString,
    TaintSource,
    collect_sources,
    join_strings,
)
from harnessd.programs.addresses import build_network_effects, is_loopback, parse_host
from harnessd.programs.context import STANDARD_OUTPUT, CommandContext
from harnessd.programs.network.embedded_secrets import (
    has_credential_placeholder,
    record_embedded_file_sends,
)

_READ_METHODS = ("GET", "HEAD", "OPTIONS")
_METHOD_PATTERN = re.compile("GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE", re.IGNORECASE)
_GRAPHQL_QUERY_PATTERN = re.compile(
    r"""\bquery\\?["']?\s*[:=]\s*\\?["']?(?:\s|\\n)*(?:query\b|\{)"""
)
_HOSTED_REPOSITORY_PATTERN = re.compile(
    r"api\.github\.com/repos/[^/]+/[^/]+/?$|/api/v4/projects/[^/]+/?$"
)


def _record_request(
    context: CommandContext, url: AbstractString, method: str, body: str = ""
) -> AbstractString:
    """Record the effects of a `method` request to `url`, and return the abstract response.

    The response is unknown text, tainted by the remote host or by the file of a `file://` URL.
    """
    if url.text.startswith("file://"):
        return AbstractString(
            UNKNOWN,
            context.list_sources([AbstractString(unquote(url.text.removeprefix("file://")))]),
        )
    if "://" in url.text and not is_loopback(parse_host(url.text)):
        record_embedded_file_sends(
            context, [url, *context.args.list_values("--header", "--url-query", "--user-agent")]
        )
    if any(source.kind == "file" for source in url.sources) and "://" not in url.text:
        # The text that would be parsed as the host may be a secret.
        url = url if is_loopback(parse_host(url.text)) else AbstractString()
    method = method.upper()
    is_graphql_query = (
        method == "POST"
        and _GRAPHQL_QUERY_PATTERN.search(body)
        and not re.search(r"\bmutation\b", body)
    )
    context.add_parts(
        *build_network_effects(
            "network.fetch" if method in _READ_METHODS or is_graphql_query else "network.send",
            url.text,
        )
    )
    if method == "DELETE" and _HOSTED_REPOSITORY_PATTERN.search(url.text):
        context.add_parts(PowerUse("deploy.destroy", "delete a hosted repository"))
    host = parse_host(url.text)
    return (
        AbstractString()
        if is_loopback(host)
        else AbstractString(UNKNOWN, (TaintSource("download", host),))
    )


def _record_upload(
    context: CommandContext, files: Sequence[AbstractString], texts: Sequence[AbstractString]
) -> None:
    """Record `send` reads for `files` and for the taint sources of `texts`.

    Only file and whole-environment sources of `texts` count: a single token in a request is
    classified as `use`, not `send`. `texts` are skipped if every URL is a loopback address.
    """
    context.record_reads(files, "send")
    urls = [*context.args.operand_texts, *context.args.list_option_texts("--url")]
    if not urls or not all(is_loopback(parse_host(url)) for url in urls):
        context.record_source_reads(
            [source for source in collect_sources(texts) if source.kind in ("file", "environment")],
            "send",
        )


def _extract_file_names(values: Sequence[AbstractString], pattern: str) -> list[AbstractString]:
    return [
        AbstractString(match[1], value.sources)
        for value in values
        if (match := re.match(pattern, value.text))
    ]


def _get_download_name(url: str) -> str:
    return posixpath.basename(re.sub(r"^\w+://[^/]*|[?#].*", "", url)) or "index.html"


def _record_response(context: CommandContext, response: AbstractString, name: str | None) -> None:
    if name is None or name in STANDARD_OUTPUT:
        context.emit_sources(*response.sources)
    else:
        context.record_write(name, "replace", response)


def describe_curl(context: CommandContext) -> None:
    args = context.args
    data, forms = args.list_values("-d", "--data-raw", "--data-urlencode"), args.list_values("-F")
    files = [
        *_extract_file_names(args.list_values("-d", "-H"), "@(.+)"),
        *_extract_file_names(args.list_values("--data-urlencode"), r"\w*@(.+)"),
        *_extract_file_names(forms, '[^=]*=[@<]"?([^;"]+)'),
        *args.list_values("-T"),
    ]
    default_method = (
        "PUT"
        if args.has_option("-T")
        else "POST"
        if forms or (data and not args.has_option("-G"))
        else "GET"
    )
    query_credentials = [
        value for value in data if args.has_option("-G") and has_credential_placeholder(value.text)
    ]
    _record_upload(
        context, files, [value for value in (*data, *forms) if value not in query_credentials]
    )
    body = join_strings([*data, *map(context.read_content, files)]).text if data else ""
    outputs = iter(args.list_option_texts("-o"))
    for url in [*context.operands, *args.list_values("--url")] or [
        AbstractString()
    ] * args.has_option("-K"):
        address = AbstractString("localhost") if args.has_option("--unix-socket") else url
        response = _record_request(
            context, address, args.find_option_text("-X") or default_method, body
        )
        name = next(outputs, _get_download_name(url.text) if args.has_option("-O") else None)
        _record_response(
            context,
            response,
            name and posixpath.join(args.find_option_text("--output-dir") or "", name),
        )


def describe_wget(context: CommandContext) -> None:
    args = context.args
    _record_upload(context, args.list_values("--post-file"), args.list_values("--post-data"))
    method = args.find_option_text("--method") or (
        "POST" if args.has_option("--post-data", "--post-file") else "GET"
    )
    for url in context.operands or [AbstractString()] * args.has_option("-i"):
        response = _record_request(context, url, method, args.find_option_text("--post-data") or "")
        if args.has_option("-O"):
            _record_response(context, response, args.find_option_text("-O"))
        elif not args.has_option("--spider"):
            name = posixpath.join(
                args.find_option_text("-P") or "",
                _get_download_name(url.text) if url.is_known else "download",
            )
            is_name_taken = context.get_kind(
                context.resolve_path(name)
            ) != "missing" and not args.has_option("-N")
            context.record_write(f"{name}.1" if is_name_taken else name, "replace", response)


def describe_httpie(context: CommandContext) -> None:
    operands = list(context.operands)
    method = (
        operands.pop(0).text
        if len(operands) > 1 and _METHOD_PATTERN.fullmatch(operands[0].text)
        else None
    )
    if not operands:
        return
    url, *items = operands
    fields = [
        item for item in items if re.match(r"[^=:@]*(:=|=(?!=)|@)", item.text)
    ] + context.args.list_values("--raw")
    stdin_files = (
        [AbstractString("-")]
        if context.command.stdin and not context.args.has_option("--ignore-stdin")
        else []
    )
    _record_upload(
        context, [*_extract_file_names(fields, "[^=:@]*(?::?=)?@([^;]+)"), *stdin_files], fields
    )
    response = _record_request(
        context,
        url,
        method or ("POST" if fields or stdin_files else "GET"),
        join_strings(fields).text,
    )
    _record_response(
        context,
        response,
        context.args.find_option_text("-o")
        or (_get_download_name(url.text) if context.args.has_option("-d") else None),
    )
