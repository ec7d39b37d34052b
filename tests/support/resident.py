"""Read and edit the resident shim's registration, which `install --fast` writes."""

import json


def edit_json_file(path, apply_change):
    document = json.loads(path.read_text())
    apply_change(document)
    path.write_text(json.dumps(document))


def get_registered_server(sandbox, config=None):
    """Return the name and entry of the project's only MCP server in `config`.

    `config` defaults to the content of the sandbox's ~/.claude.json.
    """
    config = config or json.loads((sandbox.home / ".claude.json").read_text())
    [server] = config["projects"][str(sandbox.project)]["mcpServers"].items()
    return server


def update_server_entry(sandbox, **changes):
    edit_json_file(
        sandbox.home / ".claude.json",
        lambda config: get_registered_server(sandbox, config)[1].update(changes),
    )
