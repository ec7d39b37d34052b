"""Run `harnessd run` with a shell script as the provider."""

SCRIPT_PRELUDE = """#!/bin/bash
cd "$1"; prompt=$2 kind=$3 session=$4
task=$(grep -om1 '^[A-Za-z0-9-]*: ' "$prompt" | tr -d ': ')
echo "$task" >> "$HOME/sessions"; cp "$prompt" "$HOME/prompt-$session"
"""


class RunnerFixture:
    """A sandbox and a provider script that can use `$task`, `$prompt`, `$kind` and `$session`."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.script_path = sandbox.root / "provider"

    def write_provider(self, script):
        """Write `script` as the provider, and return the argv of a run that uses it."""
        self.script_path.write_text(SCRIPT_PRELUDE + script)
        self.script_path.chmod(0o755)
        return [self.sandbox.executable, "run", "--provider", self.script_path]

    def run_provider(self, script, *flags):
        return self.sandbox.run_command(*self.write_provider(script), *flags)

    def read_prompt(self, session_number):
        return (self.sandbox.home / f"prompt-{session_number}").read_text()

    @property
    def session_task_ids(self):
        path = self.sandbox.home / "sessions"
        return path.read_text().split() if path.exists() else []

    @property
    def committed_files(self):
        return self.sandbox.run_git("ls-tree", "-r", "--name-only", "HEAD").split()
