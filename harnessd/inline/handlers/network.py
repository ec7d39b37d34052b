"""Handlers for HTTP requests, sockets and cloud clients."""

import re

from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    AbstractValue,
    LibraryObject,
    LibraryRef,
    ListValue,
    ObjectValue,
    Scalar,
    StringValue,
    collect_origins,
    get_text,
    list_taint_sources,
)
from harnessd.model.effects import PowerUse, Read, SecretAccess
from harnessd.model.powers import Power
from harnessd.model.values import UNKNOWN, TaintSource
from harnessd.programs.addresses import build_network_effects, parse_host
from harnessd.programs.network.embedded_secrets import has_credential_placeholder

_READ_METHODS = ("GET", "HEAD", "OPTIONS")
_WRITE_METHODS = ("POST", "PUT", "PATCH", "DELETE")
_BODY_PARAMETERS = ("data", "json", "files", "body", "content")
_CLOUD_VERBS: tuple[tuple[str, Power, str], ...] = (
    (
        r"delete_(bucket|table|stack|cluster|db_instance|db_cluster)$",
        "deploy.destroy",
        "destroy a cloud resource",
    ),
    (r"upload|send|publish|invoke", "network.send", "send data to a cloud service"),
    (
        r"create|delete|put|update|modify|terminate|stop|start|reboot|run",
        "deploy.production",
        "change a cloud resource",
    ),
    (r"get|list|describe|head|download|scan|query", "network.fetch", "read from a cloud service"),
)
_GRAPHQL_QUERY_PATTERN = re.compile(r'\s*(\{\s*"query"\s*:\s*")?\s*(query\b|\{\s*\w)')


def handle_create_client(call: LibraryCall) -> AbstractValue:
    """Return a session, connection or prepared request that stores its URL, method and body."""
    properties = {
        parameter: value
        for parameter in ("url", "method", *_BODY_PARAMETERS)
        if (value := call.find_argument(parameter))
    }
    if base_url := call.find_argument("base_url") or call.find_argument("baseURL"):
        properties["url"] = base_url
    return call.pass_result_to_callbacks(
        LibraryObject(call.get_text("kind") or "client", properties)
    )


def _get_request_url(call: LibraryCall) -> str:
    url, client = call["url"], call.find_argument("self")
    if isinstance(url, ObjectValue):
        return get_text(
            url.members.get("url")
            or url.members.get("hostname")
            or url.members.get("host")
            or StringValue("")
        )
    if isinstance(url, ListValue) and url.items:
        return get_text(url.items[0])
    if (
        "://" not in get_text(url)
        and isinstance(client, LibraryObject)
        and "url" in client.properties
    ):
        return get_text(client.properties["url"])
    return get_text(url)


def handle_request(call: LibraryCall) -> AbstractValue:
    """Record a network request and the data that it sends, and return the tainted response.

    Requests to a loopback address are not recorded. In a script file, requests to an unresolved
    host are not recorded either.
    """
    if isinstance(prepared := call["url"], LibraryObject) and prepared.kind == "request":
        call.named_arguments |= {"url": ANY} | prepared.properties
    elif isinstance(prepared, ObjectValue):
        call.extra_arguments.append(prepared)
    address = _get_request_url(call)
    body = [
        value
        for parameter in _BODY_PARAMETERS
        if (value := call.find_argument(parameter)) not in (None, Scalar(None))
    ]
    method_from_name = next(
        (verb for verb in _WRITE_METHODS + _READ_METHODS if call.name.upper().startswith(verb)), ""
    )
    method = (call.get_text("method") or method_from_name).upper() or (
        "POST" if body or call.find_argument("method") else "GET"
    )
    is_send = method not in _READ_METHODS and not _is_graphql_query(address, body)
    effects = build_network_effects("network.send" if is_send else "network.fetch", address)
    if effects and call.recorder.check_operands_recordable(parse_host(address)):
        call.recorder.add_part(effects[0])
        for source in list_taint_sources(
            collect_origins(*body, *_list_url_data(call["url"], call["params"]))
        ):
            if source.kind == "file":
                call.recorder.add_part(Read(source.name, "send"))
            elif source.kind == "environment":
                call.recorder.add_part(SecretAccess(source, "send"))
    response = StringValue(UNKNOWN, frozenset({TaintSource("download", parse_host(address))}))
    if call.find_argument("path"):
        call.interpreter.invoke_callback(LibraryRef("path.write_bytes"), call["path"], response)
    return call.pass_result_to_callbacks(response)


def _list_url_data(url: AbstractValue, parameters: AbstractValue) -> list[AbstractValue]:
    """Return the values among `url` and the query `parameters` that count as outbound data.

    Exclude credential parameters, and exclude `url` if it has a credential placeholder or no known
    scheme (for example, when the whole URL is one unresolved value).
    """
    named_values = (
        parameters.members.items() if isinstance(parameters, ObjectValue) else [("", parameters)]
    )
    data_values = [
        value for name, value in named_values if not has_credential_placeholder(f"{name}={UNKNOWN}")
    ]
    return (
        [*data_values, url]
        if "://" in get_text(url) and not has_credential_placeholder(get_text(url))
        else data_values
    )


def handle_cloud_operation(call: LibraryCall) -> AbstractValue:
    """Record the power of the first `_CLOUD_VERBS` entry that matches `call.name`, if any.

    Return an unknown value, which is tainted if the cloud client method returns a secret.
    """
    call.recorder.has_unknown_effects = True
    for pattern, power, summary in _CLOUD_VERBS:
        if re.match(pattern, call.name):
            call.recorder.add_part(PowerUse(power, summary))
            break
    returns_secret = call.name in ("get_secret_value", "get_credentials", "get_session_token")
    return (
        StringValue(UNKNOWN, frozenset({TaintSource("credential", "a cloud secret")}))
        if returns_secret
        else ANY
    )


def _is_graphql_query(address: str, body: list[AbstractValue]) -> bool:
    texts = (
        get_text(value.members.get("query") if isinstance(value, ObjectValue) else value)
        for value in body
    )
    return "graphql" in address and any(map(_GRAPHQL_QUERY_PATTERN.match, texts))
