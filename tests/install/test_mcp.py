import http.server
import json
import threading
from typing import override

import pytest

from tests.support.install import commit_files, invoke_cli, snapshot_home_directory

CONFIG_FILE = "../.claude.json"


class FakeMcpHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response({"/private": 401, "/broken": 500}.get(self.path, 200))
        self.end_headers()
        reply = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {}})
        self.wfile.write(reply.encode() if self.path == "/mcp" else b"<html>")

    @override
    def log_message(self, *_):
        pass


@pytest.fixture
def url():
    with http.server.HTTPServer(("127.0.0.1", 0), FakeMcpHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def set_required_mcp_servers(sandbox, **urls):
    lines = "".join(f'{name} = "{url}"\n' for name, url in urls.items())
    sandbox.set_policy(f"[mcp.urls]\n{lines}")


def test_install_registers_only_missing_servers_and_uninstall_removes_them(git_sandbox, url):
    git_sandbox.write_files(
        {CONFIG_FILE: '{"token": "mine", "mcpServers": {"everywhere": {"command": "x"}}}'}
    )
    git_sandbox.write_files({".mcp.json": '{"mcpServers": {"team": {"command": "x"}}}'})
    set_required_mcp_servers(git_sandbox, docs=url, team=url, everywhere=url)
    before = snapshot_home_directory(git_sandbox)
    invoke_cli(git_sandbox, "install", "--no-mcp")
    assert snapshot_home_directory(git_sandbox)[".claude.json"] == before[".claude.json"]

    invoke_cli(git_sandbox, "install")
    projects = json.loads((git_sandbox.project / CONFIG_FILE).read_text())["projects"]
    assert projects == {
        str(git_sandbox.project): {"mcpServers": {"docs": {"type": "http", "url": url}}}
    }
    assert not any(
        b'"mine"' in path.read_bytes() for path in git_sandbox.project.glob(".harnessd/**/*.*")
    )
    invoke_cli(git_sandbox, "uninstall", "--yes")
    assert snapshot_home_directory(git_sandbox) == before


def test_missing_server_is_reported_by_install_session_start_and_doctor(git_sandbox, url):
    git_sandbox.set_policy(
        f'[mcp]\nservers = ["tickets"]\nmessage = "Ask the team."\nurls.docs = "{url}"\n'
    )
    assert "no MCP server `tickets`. Ask the team." in invoke_cli(git_sandbox, "install")
    assert (
        "not registered: tickets. Ask the team."
        in git_sandbox.send_event("SessionStart", source="startup").system_message
    )
    assert "no MCP server `tickets`" in invoke_cli(git_sandbox, "doctor", expected_exit_code=1)


def test_install_does_not_register_server_from_pulled_policy(git_sandbox, url):
    commit_files(git_sandbox, {".harnessd/policy.toml": ""})
    invoke_cli(git_sandbox, "install")
    commit_files(git_sandbox, {".harnessd/policy.toml": f'mcp.urls.docs = "{url}"'})
    invoke_cli(git_sandbox, "install", "--upgrade")
    assert not (git_sandbox.project / CONFIG_FILE).exists()


def test_doctor_contacts_servers_only_with_mcp_flag(git_sandbox, url):
    set_required_mcp_servers(
        git_sandbox,
        good=f"{url}/mcp",
        private=f"{url}/private",
        broken=f"{url}/broken",
        page=f"{url}/page",
    )
    invoke_cli(git_sandbox, "install")
    invoke_cli(git_sandbox, "doctor")
    output = invoke_cli(git_sandbox, "doctor", "--mcp", expected_exit_code=1)
    assert "`broken` responds with HTTP 500" in output
    assert "`page` responds, but not with MCP" in output
    checks = json.loads(invoke_cli(git_sandbox, "doctor", "--mcp", "--json", expected_exit_code=1))[
        "checks"
    ]
    assert [len(check["faults"]) for check in checks if check["status"] == "fail"] == [2]
