"""Hand off a relay's lease to a new session."""

import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harnessd.model.tasks import get_utc_now
from harnessd.policy.sections.gates import RelayGate
from harnessd.relay import lease
from harnessd.relay.state import HANDOFF_FILE, RelayChain, get_relay_store
from harnessd.runner import providers
from harnessd.support.errors import HarnessError
from harnessd.support.files import FILE_CLOCK_LAG_SECONDS
from harnessd.support.locations import get_project_file_path
from harnessd.support.process import run_process
from harnessd.tasks.prompt_text import get_harnessd_command

# If it inherited these variables, a client would consider itself part of the parent session.
_PARENT_SESSION_VARIABLES = (
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PROJECT_DIR",
)
_POLL_INTERVAL_SECONDS = 0.2


def hand_off_lease(
    root: str, directory: str, settings: RelayGate, timeout_seconds: float
) -> Iterator[str]:
    """Offer the lease to a successor, and yield the messages for the current holder.

    In `print` mode, or if the launch fails, the messages include a command for the user to run.
    Otherwise start the successor, and raise HarnessError unless it claims the lease within
    `timeout_seconds`. The successor runs in the holder's `directory`, so it inherits uncommitted
    work.
    """
    with get_relay_store(root).edit_value() as relay:
        chain = relay.require_active_chain()
        token = lease.offer_lease(chain, settings.offer_seconds)
        _require_handoff_notes(root, chain)
    assert chain.holder
    provider = providers.BUILTIN_PROVIDERS.get(
        chain.holder.host, providers.BUILTIN_PROVIDERS["claude"]
    )
    harnessd_command = get_harnessd_command(os.environ.get("PATH"))
    prompt = (
        f"You continue the relay {chain.id}. First run `{harnessd_command} relay claim {token}`. "
        "If that fails, end your turn and change nothing. "
        f"Otherwise read {Path(root, HANDOFF_FILE)} and continue with the tasks."
    )
    model_arguments = ["--model", chain.holder.model] if chain.holder.model else []
    program = os.environ.get(f"{provider.env_prefix}_BIN") or provider.program
    command = shlex.join([program, *model_arguments, *provider.prompt_flag, prompt])
    launch_mode = settings.successor
    if launch_mode == "auto":
        launch_mode = "tmux" if os.environ.get("TMUX") else "print"
    try:
        if launch_mode == "tmux":
            _start_tmux_successor(command, directory)
        elif launch_mode == "headless":
            _start_headless_successor(
                provider.name,
                providers.SessionRequest(
                    directory, prompt, "", "relay", len(chain.generations) + 1
                ),
                chain,
                root,
            )
    except HarnessError as error:
        # Do not retry: a launcher may fail after opening a session. Only one session can claim the
        # lease.
        yield f"The successor could not be started: {error}"
        launch_mode = "print"
    if launch_mode == "print":
        yield (
            f"Tell the user to run this within {settings.offer_seconds:g} s, then end your turn. "
            "If the offer expires, the lease returns to you."
        )
        yield f"cd {shlex.quote(directory)} && {command}"
    elif _await_claim_or_cancel_offer(
        root, len(chain.generations), min(timeout_seconds, settings.offer_seconds)
    ):
        yield (
            f"Generation {len(chain.generations) + 1} has claimed the lease. "
            "End your turn now, and change nothing more."
        )
    else:
        raise HarnessError(
            "No successor claimed the lease, so it is still yours. Continue with the tasks."
        )


def _require_handoff_notes(root: str, chain: RelayChain) -> None:
    """Raise HarnessError unless the handoff file was written since the holder's claim."""
    path = Path(root, HANDOFF_FILE)
    written_at = (
        path.stat().st_mtime + FILE_CLOCK_LAG_SECONDS
        if path.is_file() and path.stat().st_size
        else 0
    )
    if chain.holder and written_at < chain.holder.claimed.timestamp():
        raise HarnessError(
            f"This generation has not written {HANDOFF_FILE}. "
            "Describe the state of the work there, then hand off."
        )


def _start_tmux_successor(command: str, directory: str) -> None:
    tmux_arguments = (
        ["new-window", "-n", "relay"]
        if os.environ.get("TMUX")
        else ["new-session", "-d", "-n", "relay"]
    )
    # tmux gives a new window the server's environment, and expands `#` in a directory name.
    search_path = shlex.quote(os.environ.get("PATH", ""))
    shell_command = f"cd {shlex.quote(directory)} && PATH={search_path} exec {command}"
    process = run_process(
        ["tmux", *tmux_arguments, "/bin/sh", "-c", shell_command],
        cwd=directory,
        timeout_seconds=10,
        env=_build_successor_environment(),
    )
    if process.exit_code != 0:
        raise HarnessError(f"tmux: {process.text.strip() or 'no response'}")


def _start_headless_successor(
    provider_name: str, request: providers.SessionRequest, chain: RelayChain, root: str
) -> None:
    env, provider = (
        _build_successor_environment(),
        providers.select_provider(provider_name, os.environ),
    )
    model_env = (
        {f"{provider.env_prefix}_MODEL": chain.holder.model}
        if chain.holder and chain.holder.model
        else {}
    )
    launch = provider.build_launch_command(request, model_env | env)
    # Unlike other child processes, this one must outlive its parent. The host keeps its transcript.
    try:
        child = subprocess.Popen(
            launch.argv,
            cwd=launch.cwd,
            env=env | launch.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=os.open(
                get_project_file_path(root, "successor.log"),
                os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
                0o600,
            ),
            start_new_session=True,
        )
        assert child.stdin
        with child.stdin:
            child.stdin.write(launch.stdin.encode())
    except OSError as error:
        raise HarnessError(f"{provider.program}: {error.strerror}") from None


def _build_successor_environment() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if name not in _PARENT_SESSION_VARIABLES
    }


def _await_claim_or_cancel_offer(root: str, generation_count: int, timeout_seconds: float) -> bool:
    """Wait up to `timeout_seconds`, and return whether a successor claimed the lease.

    `generation_count` is the chain's length before the claim. On timeout, cancel the offer.
    """
    store, deadline = get_relay_store(root), time.monotonic() + timeout_seconds
    while time.monotonic() < deadline and store.read_value().chains[-1].offer:
        time.sleep(_POLL_INTERVAL_SECONDS)
    # Under the lock, a claim either precedes the cancellation or fails.
    with store.edit_value() as relay:
        chain = relay.chains[-1]
        if chain.offer and len(chain.generations) == generation_count:
            chain.offer.expires = get_utc_now()
            lease.cancel_expired_offer(chain)
        return len(chain.generations) > generation_count
