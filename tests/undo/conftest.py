import json
import os
import stat

import pytest

from tests.support.install import invoke_cli
from tests.support.sandbox import build_tool_fields


class ShellAgent:
    """Executes commands in a sandbox's project between the two hooks, approving every ask."""

    def __init__(self, sandbox):
        self.sandbox = sandbox

    def run_unknown_program(self, script):
        """Execute the shell `script` in a call whose effects the analysis cannot predict."""
        fields = build_tool_fields("Bash", {"command": "acme-cleanup"})
        assert self.sandbox.send_event("PreToolUse", **fields).decision == "allow"
        self.sandbox.run_command("bash", "-ec", script, check=True)
        self.sandbox.send_event("PostToolUse", **fields, tool_response={"stdout": ""})

    def start_turn(self):
        self.sandbox.send_event("UserPromptSubmit", prompt="Continue.")

    def invoke_cli(self, *args):
        """Run a command that must succeed in this process, and return its output."""
        return invoke_cli(self.sandbox, *args)

    def query_json(self, command, *args):
        return json.loads(self.invoke_cli(command, "--json", *args))

    def read_file(self, name):
        """Return the text of the project's file `name`, or None if it does not exist."""
        path = self.sandbox.project / name
        return path.read_text() if path.exists() else None

    def write_file(self, name, content):
        """Write the project's file `name` with the host's Write tool."""
        tool_input = {"file_path": str(self.sandbox.project / name), "content": content}
        fields = build_tool_fields("Write", tool_input)
        assert self.sandbox.send_event("PreToolUse", **fields).decision != "deny"
        self.sandbox.write_files({name: content})
        self.sandbox.send_event("PostToolUse", **fields, tool_response={})

    def run_command(self, command, *, send_post_event=True):
        fields = build_tool_fields("Bash", {"command": command})
        response = self.sandbox.send_event("PreToolUse", **fields)
        assert response.decision != "deny", response.reason
        self.sandbox.run_command("bash", "-c", command, check=True)
        if send_post_event:
            self.sandbox.send_event("PostToolUse", **fields, tool_response={"stdout": ""})
        return response

    def read_state(self):
        """Return each path's mode and content, and git's index, refs, HEAD and stashes."""
        paths = {}
        for directory, directories, files in os.walk(self.sandbox.project):
            directories[:] = [name for name in directories if name not in (".git", ".harnessd")]
            for path in (os.path.join(directory, name) for name in directories + files):
                mode = os.lstat(path).st_mode
                if stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        paths[path] = mode, file.read()
                else:
                    paths[path] = mode, stat.S_ISLNK(mode) and os.readlink(path)
        queries = (
            "ls-files --stage",
            "for-each-ref",
            "rev-parse --symbolic-full-name HEAD",
            "stash list --format=%H%gs",
        )
        return paths | {query: self.sandbox.run_git(*query.split()) for query in queries}

    def prune_unreachable_objects(self):
        """Delete git's unreachable objects, so that only a checkpoint can restore them."""
        self.sandbox.run_git(
            "reflog", "expire", "--expire-unreachable=now", "HEAD", "refs/heads/main"
        )
        self.sandbox.run_git("gc", "--quiet", "--prune=now")


def list_undoable_calls(sandbox):
    return json.loads(sandbox.run_cli("undo", "--list", "--json", check=True).stdout)


@pytest.fixture
def agent(installed_sandbox):
    return ShellAgent(installed_sandbox)
