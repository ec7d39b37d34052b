"""The agents that harnessd can start, and their headless command lines."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from harnessd.support.errors import HarnessError
from harnessd.support.process import build_bash_argv

CUSTOM_COMMAND_VARIABLE = "HARNESS_AI_COMMAND"
# Claude Code does not let root bypass permissions. Listing the allowed tools also keeps the user's
# own deny and ask rules in effect.
_CLAUDE_TOOLS = "Bash,Read,Write,Edit,NotebookEdit,Grep,Glob,WebFetch,WebSearch"
_SHELL_SAFE_PATH_PATTERN = re.compile(r"[\w/.+@-]+", re.ASCII)

EnvironmentVariables = Mapping[str, str]


@dataclass(frozen=True)
class SessionRequest:
    working_directory: str
    prompt: str
    prompt_file: str
    kind: str  # initializer, coding or relay
    session_number: int


@dataclass(frozen=True)
class LaunchCommand:
    argv: list[str]
    cwd: str
    stdin: str = ""
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Provider:
    name: str
    command_builder: Callable[[str, SessionRequest, EnvironmentVariables], LaunchCommand]
    program: str  # the default name, or the path after `select_provider`
    env_prefix: str = ""  # prefix of its environment variables
    has_hooks: bool = False  # if true, `name` is also the host's name in the trail
    prompt_flag: tuple[str, ...] = ()  # arguments before an interactive session's first prompt

    def build_launch_command(
        self, request: SessionRequest, env: EnvironmentVariables
    ) -> LaunchCommand:
        return self.command_builder(self.program, request, env)


def _build_env_options(env: EnvironmentVariables, prefix: str, *names: str) -> list[str]:
    """Return `--name VALUE` for each of `names` whose variable `PREFIX_NAME` is set in `env`."""
    value_by_name = {name: env.get(f"{prefix}_{name.upper().replace('-', '_')}") for name in names}
    return [
        argument
        for name, value in value_by_name.items()
        if value
        for argument in (f"--{name}", value)
    ]


def _build_env_flag(env: EnvironmentVariables, variable: str, flag: str) -> list[str]:
    return [flag] if env.get(variable) == "1" else []


def _parse_extra_arguments(env: EnvironmentVariables, prefix: str) -> list[str]:
    try:
        return shlex.split(env.get(f"{prefix}_EXTRA_ARGS", ""))
    except ValueError as error:
        raise HarnessError(
            f"{prefix}_EXTRA_ARGS cannot be split into arguments: {error}. Fix its quoting."
        ) from None


def _build_claude_command(
    program: str, request: SessionRequest, env: EnvironmentVariables
) -> LaunchCommand:
    argv = [
        program,
        "-p",
        "--output-format=stream-json",
        "--verbose",
        f"--allowedTools={_CLAUDE_TOOLS}",
    ]
    argv += [
        "--permission-mode",
        env.get("CLAUDE_PERMISSION_MODE") or "acceptEdits",
        *_build_env_options(env, "CLAUDE", "model"),
    ]
    return LaunchCommand(
        [*argv, *_parse_extra_arguments(env, "CLAUDE")], request.working_directory, request.prompt
    )


def _build_codex_command(
    program: str, request: SessionRequest, env: EnvironmentVariables
) -> LaunchCommand:
    argv = [
        program,
        "--ask-for-approval",
        env.get("CODEX_APPROVAL") or "never",
        "exec",
        "--json",
        "--cd",
        request.working_directory,
    ]
    argv += [
        "--sandbox",
        env.get("CODEX_SANDBOX") or "workspace-write",
        *_build_env_options(env, "CODEX", "model", "profile"),
    ]
    argv += _build_env_flag(env, "CODEX_SKIP_GIT_REPO_CHECK", "--skip-git-repo-check")
    return LaunchCommand(
        [*argv, *_parse_extra_arguments(env, "CODEX"), "-"],
        request.working_directory,
        request.prompt,
    )


def _build_kiro_command(
    program: str, request: SessionRequest, env: EnvironmentVariables
) -> LaunchCommand:
    argv = [
        program,
        "chat",
        "--no-interactive",
        *_build_env_options(env, "KIRO", "agent", "trust-tools"),
    ]
    if (env.get("KIRO_TRUST_MODE") or "all") == "all" and not env.get("KIRO_TRUST_TOOLS"):
        argv.append("--trust-all-tools")
    argv += _build_env_flag(env, "KIRO_REQUIRE_MCP_STARTUP", "--require-mcp-startup")
    return LaunchCommand(
        [*argv, *_parse_extra_arguments(env, "KIRO"), request.prompt], request.working_directory
    )


def _build_opencode_command(
    program: str, request: SessionRequest, env: EnvironmentVariables
) -> LaunchCommand:
    argv = [program, "run", "--auto", "--format", "json", "--dir", request.working_directory]
    argv += _build_env_options(env, "OPENCODE", "model", "agent", "variant", "attach")
    # Pass the password in the environment, because other users can read the command line.
    password_env = (
        {"OPENCODE_SERVER_PASSWORD": env["OPENCODE_PASSWORD"]}
        if env.get("OPENCODE_PASSWORD")
        else {}
    )
    return LaunchCommand(
        [*argv, *_parse_extra_arguments(env, "OPENCODE")],
        request.working_directory,
        request.prompt,
        password_env,
    )


def _build_gemini_command(
    program: str, request: SessionRequest, env: EnvironmentVariables
) -> LaunchCommand:
    argv = [
        program,
        "--approval-mode",
        "yolo",
        "--output-format",
        "stream-json",
        *_build_env_options(env, "GEMINI", "model"),
    ]
    # Gemini CLI does not load hooks in an untrusted directory.
    trust_env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return LaunchCommand(
        [*argv, *_parse_extra_arguments(env, "GEMINI"), "--prompt", request.prompt],
        request.working_directory,
        env=trust_env,
    )


def _build_script_command(
    program: str, request: SessionRequest, _: EnvironmentVariables
) -> LaunchCommand:
    return LaunchCommand(
        [
            program,
            request.working_directory,
            request.prompt_file,
            request.kind,
            str(request.session_number),
        ],
        os.getcwd(),
    )


def _build_custom_command(
    template: str, request: SessionRequest, _: EnvironmentVariables
) -> LaunchCommand:
    """Return a bash command from `template`, with `{{NAME}}` filled in from `request`.

    Values are inserted unquoted. If the working directory's path needs shell quoting, `{{TARGET}}`
    is a new symlink to the directory, with a shell-safe path.
    """
    target = request.working_directory
    if not _SHELL_SAFE_PATH_PATTERN.fullmatch(target):
        os.symlink(
            request.working_directory,
            target := os.path.join(os.path.dirname(request.prompt_file), "target"),
        )
    values = {
        "TARGET": target,
        "PROMPT_FILE": request.prompt_file,
        "SESSION_KIND": request.kind,
        "SESSION_NUM": request.session_number,
    }
    command = re.sub(r"\{\{(\w+)\}\}", lambda match: str(values.get(match[1], match[0])), template)
    return LaunchCommand(build_bash_argv(command), os.getcwd())


BUILTIN_PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("claude", _build_claude_command, "claude", "CLAUDE", has_hooks=True),
        Provider("codex", _build_codex_command, "codex", "CODEX", has_hooks=True),
        Provider("kiro-cli", _build_kiro_command, "kiro-cli", "KIRO", prompt_flag=("chat",)),
        Provider(
            "opencode",
            _build_opencode_command,
            "opencode",
            "OPENCODE",
            has_hooks=True,
            prompt_flag=("--prompt",),
        ),
        Provider(
            "gemini",
            _build_gemini_command,
            "gemini",
            "GEMINI",
            has_hooks=True,
            prompt_flag=("--prompt-interactive",),
        ),
    )
}


def get_shell_safe_temp_directory(env: EnvironmentVariables) -> str:
    """Return TMPDIR from `env` if it exists and needs no shell quoting, or else `/tmp`."""
    directory = env.get("TMPDIR", "")
    return (
        directory
        if _SHELL_SAFE_PATH_PATTERN.fullmatch(directory) and os.path.isdir(directory)
        else "/tmp"
    )


def select_provider(choice: str | None, env: EnvironmentVariables) -> Provider:
    """Return the provider for `choice`: a built-in name, a script path or `custom`.

    Its program is an absolute path, or the command template for `custom`. If `choice` is None, use
    the provider that `env` configures, or else the first one installed. Raise HarnessError if none
    is found.
    """
    choice = (
        choice
        or env.get("HARNESS_PROVIDER")
        or ("custom" if env.get(CUSTOM_COMMAND_VARIABLE) else "")
    )
    name = {"kiro": "kiro-cli"}.get(choice.strip().lower(), choice.strip().lower())
    if name == "custom":
        if not env.get(CUSTOM_COMMAND_VARIABLE):
            raise HarnessError(
                f"{CUSTOM_COMMAND_VARIABLE} is not set. Set it to the command that runs your agent."
            )
        return Provider("custom", _build_custom_command, env[CUSTOM_COMMAND_VARIABLE])
    if name and name not in BUILTIN_PROVIDERS:
        if not (
            os.path.isfile(path := os.path.abspath(os.path.expanduser(choice)))
            and os.access(path, os.X_OK)
        ):
            raise HarnessError(
                f"`{choice}` is not an executable file. Pass a script, or one of: "
                f"{', '.join(BUILTIN_PROVIDERS)}, custom."
            )
        return Provider(os.path.basename(path), _build_script_command, path)
    configured_providers = [
        provider for provider in BUILTIN_PROVIDERS.values() if env.get(f"{provider.env_prefix}_BIN")
    ]
    candidates = (
        [BUILTIN_PROVIDERS[name]]
        if name
        else configured_providers[:1] or list(BUILTIN_PROVIDERS.values())
    )
    for provider in candidates:
        program = env.get(f"{provider.env_prefix}_BIN") or provider.program
        if program_path := shutil.which(program, path=env.get("PATH", "")):
            return replace(provider, program=os.path.abspath(program_path))
    if len(candidates) == 1:
        raise HarnessError(
            f"`{program}` was not found. Install it, or set {provider.env_prefix}_BIN to its path."
        )
    raise HarnessError(
        f"No agent was found. Install one of {', '.join(BUILTIN_PROVIDERS)}, or pass --provider "
        "SCRIPT."
    )
