"""Check that an MCP server is available."""

import http.client
import json
import os
import re
import shutil
import urllib.error
import urllib.request

from harnessd.hosts.claude_config import McpServer
from harnessd.shims.forward import __version__

_TIMEOUT_SECONDS = 5
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_INITIALIZE_REQUEST = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "harnessd", "version": __version__},
    },
}


def probe_mcp_server(server: McpServer) -> str | None:
    """Return a description of the problem with `server`, or None if none is detected.

    The server's program may come from a clone, so it is only looked up and never started. A URL
    that is not HTTP or contains a variable is not checked.
    """
    if not server.url:
        program = os.path.expandvars(server.command)
        return (
            None
            if "${" in program or shutil.which(program)
            else f"needs `{program}`, which is not installed"
        )
    if not re.match("https?://", server.url, re.IGNORECASE) or "${" in server.url:
        return None  # only the host can resolve this URL
    try:
        body = None if server.is_legacy_transport else json.dumps(_INITIALIZE_REQUEST).encode()
        with urllib.request.urlopen(
            urllib.request.Request(server.url, body, _HEADERS), timeout=_TIMEOUT_SECONDS
        ) as response:
            is_stream = response.headers.get_content_type() == "text/event-stream"
            return (
                None
                if is_stream or b'"jsonrpc"' in response.read(1 << 16)
                else "responds, but not with MCP"
            )
    except urllib.error.HTTPError as error:
        # The server is running, and authentication is left to the host.
        return None if error.code in (401, 403) else f"responds with HTTP {error.code}"
    except (OSError, ValueError, http.client.HTTPException) as error:
        return f"cannot be reached: {getattr(error, 'reason', error)}"
