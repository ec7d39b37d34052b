"""Drive a seeded random session through the real daemon, and check its rewinds and redos."""

import contextlib
import os
import random
import resource
import shlex
import shutil
import stat
import threading
import time

from harnessd.undo.store_lookup import open_store
from tests.support.sandbox import Sandbox, build_tool_fields
from tests.undo.project_model import (
    Step,
    assert_same_state,
    list_different_keys,
    list_hard_links,
    predict_rewind,
    read_project_state,
)

DIRECTORY_NAMES = ["src", "src/deep", "odd dir", "local"]
FILE_NAMES = [
    *("a.txt", "b.txt", "src/c.py", "src/deep/d.bin", "local/ignored.env", "odd dir/ünï *?.md"),
    *("odd dir/new\nline", "odd dir/-dash", "odd dir/:(top)'\"\\", "src/[e].txt"),
]
SWAP_NAMES = ["swap", "src/swap"]  # each is a file, a directory or a symbolic link in turn
# {file} and {other} are files, {swap} is in SWAP_NAMES, and {text} is unique.
SHELL_TEMPLATES = [
    "mkdir -p {parent} && echo {text} > {file}",
    "echo {text} >> {file}",
    "mkdir -p {parent} && yes {text} | head -c 70000 > {file}",
    ": > {file}",
    "rm -f {file}",
    "rm -rf {directory}",
    "mv {file} {other}",
    "cp {file} {other}",
    "sed -i s/^/{text}/ {file}",
    "chmod {file_mode} {file}",
    "chmod {directory_mode} {directory}",
    "mkdir -p {directory}/empty",
    "ln -f {file} {other}",
    "ln -f {file} {other} && echo {text} >> {other}",
    "ln -sfn {text} {directory}/dangling",
    "rm -rf {swap} && echo {text} > {swap}",
    "rm -rf {swap} && mkdir -p {swap}/inner && echo {text} > {swap}/inner/c.py",
    "rm -rf {swap} && mkdir -p {swap} && echo {text} > {swap}/c.py && chmod 555 {swap}",
    "rm -rf {swap} && ln -s src {swap}",
    "printf {text} > $(printf 'not-utf8-\\377')",
]
GIT_TEMPLATES = [
    "git add -A",
    "git add {file}",
    "git add -A && git commit -m {text}",
    "git commit -a --amend -m {text}",
    "git reset --hard",
    "git reset --{reset_mode} HEAD~1",
    "git rm -rf --cached {directory}",
    "git stash push -m {text}",
    "git stash push -u -m {text}",
    "git stash pop",
    "git stash drop 'stash@{{1}}' || git stash clear",
    "git branch -f {branch}",
    "git branch -D {branch}",
    "git switch -f {branch} || git switch -c {branch}",
    "git switch --detach",
    "git merge --no-edit {branch}",
    "echo {text} > a.txt; git add -A; git commit -m {text}; git merge --no-edit topic",
    "git merge --abort",
    "git tag -f -a -m {text} release",
    "git tag -d release",
    "git clean -fd",
    "git clean -fdx {directory}",
    "git reflog expire --expire-unreachable=now HEAD; git gc --prune=now",
    "echo {text} > {directory}/{text} && git add -N {directory}/{text}",
    "git update-index --{flag} {file}",
]
USER_TEMPLATES = [
    "echo {text} > {directory}/{text}",
    "echo {text} > {file}.new && mv {file}.new {file}",
    "rm -f {file}",
    "git branch {text}",
    "echo {text} > {text} && git add {text}",
]
SETUP_SCRIPT = """
    git init -q -b main . && git config user.name Test && git config user.email test@example.com
    printf '%s\n' local/ .claude/ .harnessd/ > .git/info/exclude
    git add -A && git commit -qm first
    git switch -qc topic && echo topic > a.txt && git commit -qam topic && git switch -q main
    for name in one two; do echo $name > b.txt && git stash -q; done
    echo main > a.txt && git commit -qam second && ln src/c.py src/hard-link && echo new > b.txt
"""
# Without these capabilities, root is subject to the modes of read-only files and directories.
_UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


class RandomSession:
    """`fault` is "", "kill", "tmpfs" (the sandbox is on a small one) or "rlimit"."""

    def __init__(self, sandbox, seed, fault):
        self.sandbox, self.random, self.fault = sandbox, random.Random(f"{fault}{seed}"), fault
        self.steps, self.known_ids = [], set()
        sandbox.write_files({name: f"{name}\n" for name in FILE_NAMES})
        sandbox.run_command("sh", "-ec", SETUP_SCRIPT, check=True)
        sandbox.install_harnessd()
        self.state = read_project_state(sandbox)
        self.hard_links = list_hard_links(sandbox.project, self.state)
        can_drop = shutil.which("setpriv") and not (
            sandbox.run_command(*_UNPRIVILEGED_PREFIX, "true").returncode
        )
        self.cli_prefix = _UNPRIVILEGED_PREFIX if can_drop else []

    def run_turn(self):
        self.sandbox.send_event("UserPromptSubmit", direct=True, prompt="Continue.")
        self._record_step("agent", "prompt")
        is_end_observed = True
        for _ in range(self.random.randint(3, 12)):
            choice = self.random.random()
            if choice < 0.15 and is_end_observed:
                command = self._build_command(USER_TEMPLATES)
                self.sandbox.run_command("bash", "-c", f"exec >/dev/null 2>&1; {command}")
                self._record_step("user", command)
            else:
                is_end_observed &= self._run_edit_call() if choice < 0.3 else self._run_shell_call()

    def check_rewind(self):
        """Rewind to a random turn or call and redo, comparing each result with the model."""
        start = self.random.choice([i for i, step in enumerate(self.steps) if step.checkpoint_id])
        expected = predict_rewind(self.steps[start:], self.state)
        if expected == self.state:
            return
        self._check_restore(["rewind", self.steps[start].checkpoint_id], expected)
        is_exact = all(step.actor == "agent" for step in self.steps[start:])
        if is_exact:
            assert expected == self.steps[start].before
            self._check_hard_links(self.steps[start].hard_links, expected)
        if is_exact and start and self.random.random() < 0.5:  # continue from the rewound state
            self.steps[start:] = [Step("user", "rewind", {}, {}, "", set())] * len(
                self.steps[start:]
            )
            self.state = expected
        else:
            self._check_restore(["redo"], self.state)
            self._check_hard_links(self.hard_links, expected)
        self.hard_links = list_hard_links(self.sandbox.project, self.state)
        self.sandbox.run_git("fsck", "--no-dangling", "--no-reflogs")

    def _check_hard_links(self, expected_pairs, rewound_state):
        """Check the pairs of `expected_pairs` in which the restore wrote both files."""
        names = {
            name for kind, name in list_different_keys(self.state, rewound_state) if kind == "file"
        }
        for pair in filter(names.issuperset, expected_pairs):
            inodes = {os.lstat(self.sandbox.project / name).st_ino for name in pair}
            assert len(inodes) == 1, f"{pair} are no longer hard links"

    def _check_restore(self, arguments, expected):
        argv = [*self.cli_prefix, self.sandbox.executable, *arguments, "--yes"]
        log = [f"{step.checkpoint_id:8} {step.actor}: {step.description!r}" for step in self.steps]
        process = None
        if self.fault in ("tmpfs", "rlimit"):
            with self._fill_disk() as prefix:
                process = self.sandbox.run_command(*prefix, *argv)
            log += [f"{arguments} on a full disk:", process.stdout, process.stderr]
            assert "Traceback" not in process.stderr, "\n".join(log)
        if not process or (process.returncode and read_project_state(self.sandbox) != expected):
            with self._inject_daemon_kill():
                process = self.sandbox.run_command(*argv)
            log += [str(arguments), process.stdout, process.stderr]
            assert process.returncode == 0, "\n".join(log)
        assert_same_state(read_project_state(self.sandbox), expected, "\n".join(log))

    def _build_command(self, templates):
        choose = self.random.choice
        file, other = self.random.sample(FILE_NAMES, 2)
        values = {
            "file": f"./{file}",
            "other": f"./{other}",
            "parent": os.path.dirname(file) or ".",
            "directory": choose(DIRECTORY_NAMES),
            "swap": choose(SWAP_NAMES),
            "text": f"text{len(self.steps)}",
            "file_mode": choose(["600", "755", "444"]),
            "directory_mode": choose(["555", "700", "755"]),
            "reset_mode": choose(["soft", "mixed", "hard"]),
            "branch": choose(["main", "topic", "feature", "feature/nested"]),
            "flag": choose(["assume-unchanged", "skip-worktree", "no-skip-worktree", "chmod=+x"]),
        }
        return choose(templates).format_map({key: shlex.quote(values[key]) for key in values})

    def _run_shell_call(self):
        command = description = self._build_command(
            self.random.choice([SHELL_TEMPLATES, GIT_TEMPLATES])
        )
        if self.random.random() < 0.3:  # a program that the analysis cannot read
            self.sandbox.env["OPAQUE_SCRIPT"] = command
            self.sandbox.write_files({"../bin/opaque": '#!/bin/sh\neval "$OPAQUE_SCRIPT"\n'})
            (self.sandbox.home / "bin/opaque").chmod(0o755)
            command, description = "opaque", f"opaque: {command}"
        script = f'PATH="$HOME/bin:$PATH"; exec >/dev/null 2>&1; {command}'
        return self._run_call(
            build_tool_fields("Bash", {"command": command}),
            lambda: self.sandbox.run_command("bash", "-c", script),
            description,
        )

    def _run_edit_call(self):
        path = self.sandbox.project / self.random.choice(FILE_NAMES)
        content = f"written{len(self.steps)}\n"

        def write_file():
            with contextlib.suppress(PermissionError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content)

        fields = build_tool_fields("Write", {"file_path": str(path), "content": content})
        return self._run_call(fields, write_file, f"Write {path.name}")

    def _run_call(self, fields, execute_call, description):
        """Run a call between its hooks. Return False if a fault was injected into the second."""
        send_event = self.sandbox.send_event
        is_faulty = bool(self.fault) and self.random.random() < 0.3
        if self.fault in ("tmpfs", "rlimit") and self.random.random() < 0.3:
            # A failed save, for a call that changes nothing, must not affect the other calls.
            idle_fields = build_tool_fields("Bash", {"command": "idle-program"})
            with self._fill_disk():
                send_event("PreToolUse", direct=True, **idle_fields)
            send_event("PostToolUse", direct=True, **idle_fields, tool_response={})
            self._pop_checkpoint_id()
        with self._inject_daemon_kill(0.15):
            response = send_event("PreToolUse", direct=self.fault != "kill", **fields)
        if response.decision == "deny" or (self.fault == "kill" and not self._list_new_ids()):
            assert response.decision != "allow" or response.system_message, description
            return True
        # If its completion cannot be saved, an approved call looks like a declined one.
        is_faulty &= self.fault == "kill" or response.decision != "ask"
        started_at = time.monotonic()
        execute_call()
        fields |= {"tool_response": {}, "duration_ms": int((time.monotonic() - started_at) * 1000)}
        inject_fault = self._inject_daemon_kill if self.fault == "kill" else self._fill_disk
        with inject_fault() if is_faulty else contextlib.nullcontext():
            send_event("PostToolUse", direct=self.fault != "kill", **fields)
        self._record_step("agent", description + " (fault)" * is_faulty)
        return not is_faulty

    def _record_step(self, actor, description):
        before, self.state = self.state, read_project_state(self.sandbox)
        checkpoint_id = self._pop_checkpoint_id()
        self.steps.append(
            Step(actor, description, before, self.state, checkpoint_id, self.hard_links)
        )
        self.hard_links = list_hard_links(self.sandbox.project, self.state)

    def _list_new_ids(self):
        checkpoints = open_store(self.sandbox.paths).list_checkpoints()
        ids = (item.id for item in checkpoints if item.kind in ("turn", "call"))
        return [item for item in ids if item not in self.known_ids]

    def _pop_checkpoint_id(self):
        self.known_ids.update(new_ids := self._list_new_ids())
        return new_ids[-1] if new_ids else ""

    @contextlib.contextmanager
    def _inject_daemon_kill(self, probability=1):
        if self.fault != "kill" or self.random.random() > probability:
            yield
            return
        timer = threading.Timer(self.random.uniform(0, 0.15), self.sandbox.kill_daemon)
        timer.start()
        try:
            yield
        finally:
            timer.join()

    @contextlib.contextmanager
    def _fill_disk(self):
        """Leave a random amount of free space. Yield the argv prefix that applies it to the CLI."""
        if self.fault == "rlimit":
            limit, pid = self.random.choice([1, 200, 1000, 5000]), self.sandbox.find_daemon_pid()
            previous = resource.prlimit(pid, resource.RLIMIT_FSIZE)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, previous[1]))
            yield ["prlimit", f"--fsize={limit}"]
            resource.prlimit(pid, resource.RLIMIT_FSIZE, previous)
            return
        filler, status = self.sandbox.root / "filler", os.statvfs(self.sandbox.root)
        assert status.f_blocks * status.f_frsize <= 64 << 20, "the sandbox is not on a small tmpfs"
        free_blocks = int(self.random.random() ** 2 * 50)
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes((status.f_bavail - free_blocks) * status.f_frsize))
        yield []
        filler.unlink()


def check_random_session(seed, fault=""):
    previous_umask = os.umask(stat.S_IWGRP | stat.S_IWOTH)
    try:
        with Sandbox(empty=True) as sandbox:
            session = RandomSession(sandbox, seed, fault)
            for _ in range(2):
                session.run_turn()
                session.run_turn()
                session.check_rewind()
    finally:
        os.umask(previous_umask)
