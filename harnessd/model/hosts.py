"""Each host's configuration files and directories, and how harnessd appears in them."""

import contextlib
import fnmatch
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from harnessd.model.filesystem import ProjectPaths

# Starts each message to the agent. Hosts return a blocked Stop event's reason as the next prompt,
# and the prefix distinguishes it from the user's.
MESSAGE_PREFIX = "harnessd: "

# Ends each hook command. It is a no-op command, because a comment would hide what a host appends.
HOOK_MARKER = "; : harnessd"
USER_HOOK_MARKER = f"{HOOK_MARKER} for all projects"

# Files that adapters and installers read, relative to the project root or the home directory.
CLAUDE_SETTINGS_FILE = ".claude/settings.json"
CLAUDE_LOCAL_SETTINGS_FILE = ".claude/settings.local.json"
CLAUDE_SETTINGS_FILES = (CLAUDE_SETTINGS_FILE, CLAUDE_LOCAL_SETTINGS_FILE)
CLAUDE_CONFIG_FILE = ".claude.json"
PROJECT_MCP_FILE = ".mcp.json"
CODEX_CONFIG_FILE = ".codex/config.toml"
GEMINI_TRUST_FILE = ".gemini/trustedFolders.json"
COPILOT_USER_SETTINGS_FILES = (".copilot/config.json", ".copilot/settings.json")
COPILOT_PROJECT_SETTINGS_FILES = (
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
)
COPILOT_USER_MCP_FILE = ".copilot/mcp-config.json"
COPILOT_PROJECT_MCP_FILES = (PROJECT_MCP_FILE, ".github/mcp.json")
COPILOT_SESSIONS_DIRECTORY = ".copilot/session-state"

# The MCP server of `install --fast`. Any server with this name decides the project's calls.
RESIDENT_NAME_PATTERN = re.compile(r"\bharnessd-[0-9a-f]{8}\b")

# Settings that disable the hooks of another file, or redirect them to another daemon or shim.
_DISABLING_SETTING_PATTERN = re.compile(
    r"""(disableAllHooks|allowManagedHooksOnly)\\?["']?\]?\s*[:=]\s*true"""
    r"""|"hooksConfig"\s*:\s*\{[^{}]*("enabled"\s*:\s*false|"disabled"\s*:\s*\[[^\]]*harnessd)"""
    r"""|^\s*(features\.)?(codex_)?hooks\s*=\s*false|"HARNESSD_\w+"\s*:"""
    r"""|"CLAUDE_CODE_(SIMPLE|SAFE_MODE|RESTRICTED|SHELL_PREFIX)"\s*:"""
    r"""|"DO_NOT_TRUST"|trust_level\s*=\s*["']untrusted"""
    rf"|{RESIDENT_NAME_PATTERN.pattern}",
    re.IGNORECASE | re.MULTILINE,
)


class Relocation(Struct, frozen=True):
    """If `variable` is set, `~/default_path` is at the variable's value joined with `suffix`."""

    variable: str
    default_path: str
    suffix: str = ""

    def relocate_path(self, path: str, env: Mapping[str, str]) -> str | None:
        """Return the location of `~/path` under `env`, or None if it is not relocated."""
        if not env.get(self.variable) or not f"{path}/".startswith(f"{self.default_path}/"):
            return None
        remainder = path.removeprefix(self.default_path).lstrip("/")
        return posixpath.join(*filter(None, (env[self.variable], self.suffix, remainder)))


class HostLayout(Struct, frozen=True):
    """The paths of one host.

    A hook file defines, enables or trusts hooks. The last component of its path may be a glob.
    """

    project_directory: str
    project_hook_files: tuple[str, ...]  # relative to the project root
    user_directory: str  # this field and the next two are relative to the home directory
    user_hook_files: tuple[str, ...]
    note_directories: tuple[str, ...]  # plans and memory, which the agent may write
    # The file that `install` adds hooks to, relative to `project_directory` or `user_directory`.
    install_file: str
    uses_plugin: bool = False  # `install_file` is a plugin that harnessd writes in full
    detection_paths: tuple[str, ...] = ()  # a project that contains one of these uses the host
    relocations: tuple[Relocation, ...] = ()  # the first one that applies takes precedence

    @property
    def project_install_file(self) -> str:
        """The path of `install_file` relative to the project root."""
        return f"{self.project_directory}/{self.install_file}"

    def locate_install_file(self, home: str, env: Mapping[str, str]) -> str:
        """Return the path of the user-level `install_file` for a host process with `env`."""
        return posixpath.join(self.locate_user_directory(home, env), self.install_file)

    def locate_path(self, path: str, home: str, env: Mapping[str, str]) -> str:
        """Return the location of `~/path` for a host process whose environment is `env`."""
        relocated_paths = (relocation.relocate_path(path, env) for relocation in self.relocations)
        return next(filter(None, relocated_paths), posixpath.join(home, path))

    def locate_user_directory(self, home: str, env: Mapping[str, str]) -> str:
        return self.locate_path(self.user_directory, home, env)


HOST_LAYOUTS = frozendict(
    claude=HostLayout(
        project_directory=".claude",
        project_hook_files=(".claude/settings*.json", PROJECT_MCP_FILE),
        user_directory=".claude",
        user_hook_files=(".claude/settings*.json", CLAUDE_CONFIG_FILE),
        note_directories=(".claude/plans", ".claude/projects/*/memory", ".claude/agent-memory"),
        install_file=posixpath.basename(CLAUDE_SETTINGS_FILE),
        relocations=(
            Relocation("CLAUDE_CONFIG_DIR", ".claude"),
            Relocation("CLAUDE_CONFIG_DIR", CLAUDE_CONFIG_FILE, suffix=CLAUDE_CONFIG_FILE),
        ),
    ),
    codex=HostLayout(
        project_directory=".codex",
        project_hook_files=(".codex/hooks.json", CODEX_CONFIG_FILE),
        user_directory=".codex",
        # `--profile NAME` loads NAME.config.toml.
        user_hook_files=(".codex/hooks.json", ".codex/*config.toml"),
        note_directories=(".codex/memories",),
        install_file="hooks.json",
        detection_paths=(".codex",),
        relocations=(Relocation("CODEX_HOME", ".codex"),),
    ),
    gemini=HostLayout(
        project_directory=".gemini",
        project_hook_files=(".gemini/settings.json",),
        user_directory=".gemini",
        user_hook_files=(".gemini/settings.json", GEMINI_TRUST_FILE),
        note_directories=(".gemini/tmp",),
        install_file="settings.json",
        detection_paths=(".gemini/settings.json", "GEMINI.md"),
        relocations=(
            Relocation("GEMINI_CLI_TRUSTED_FOLDERS_PATH", GEMINI_TRUST_FILE),
            Relocation("GEMINI_CLI_HOME", ".gemini", suffix=".gemini"),
        ),
    ),
    copilot=HostLayout(
        project_directory=".github",
        project_hook_files=(".github/hooks/*", ".github/copilot/settings*.json"),
        user_directory=".copilot",
        user_hook_files=(".copilot/hooks/*", *COPILOT_USER_SETTINGS_FILES),
        note_directories=(COPILOT_SESSIONS_DIRECTORY,),
        install_file="hooks/harnessd.json",
        detection_paths=(".github/copilot-instructions.md", ".github/copilot", ".github/hooks"),
        relocations=(Relocation("COPILOT_HOME", ".copilot"),),
    ),
    opencode=HostLayout(
        project_directory=".opencode",
        project_hook_files=(".opencode/plugins/*",),
        user_directory=".config/opencode",
        user_hook_files=(".config/opencode/plugins/*",),
        note_directories=(".local/share/opencode/plans",),
        install_file="plugins/harnessd.js",
        uses_plugin=True,
        detection_paths=(".opencode", "opencode.json", "opencode.jsonc"),
        relocations=(
            Relocation("XDG_CONFIG_HOME", ".config"),
            Relocation("XDG_DATA_HOME", ".local/share"),
        ),
    ),
    cursor=HostLayout(
        project_directory=".cursor",
        project_hook_files=(".cursor/hooks.json",),
        user_directory=".cursor",
        user_hook_files=(".cursor/hooks.json",),
        note_directories=(".cursor/plans",),
        install_file="hooks.json",
        detection_paths=(".cursor", ".cursorrules"),
    ),
)

_RELOCATIONS = tuple(
    relocation for layout in HOST_LAYOUTS.values() for relocation in layout.relocations
)

# Environment variables that relocate the configuration of git or of a host.
CONFIG_VARIABLES = tuple(dict.fromkeys(relocation.variable for relocation in _RELOCATIONS))


def list_relocated_paths(path: str, paths: ProjectPaths) -> list[str]:
    """Return the absolute paths to which `paths.config_variables` move `~/path`."""
    relocated_paths = (
        relocation.relocate_path(path, paths.config_variables) for relocation in _RELOCATIONS
    )
    return [posixpath.join(paths.root, location) for location in relocated_paths if location]


def list_user_paths(path: str, paths: ProjectPaths) -> list[str]:
    """Return the absolute path of `~/path`, followed by its relocated paths.

    A host started without the relocating environment variable uses the path in the home directory.
    """
    return [posixpath.join(paths.home, path), *list_relocated_paths(path, paths)]


def expand_hook_file_pattern(pattern: str, list_names: Callable[[str], Iterable[str]]) -> list[str]:
    """Return the paths that match the absolute glob `pattern`, using `list_names`.

    If the file name in `pattern` has no `*`, return `[pattern]` even if the file does not exist.
    """
    directory, name = posixpath.split(pattern)
    names = fnmatch.filter(list_names(directory), name) if "*" in name else [name]
    return [posixpath.join(directory, match) for match in names]


def count_disabling_settings(text: str) -> int:
    """Return the number of settings in `text` that disable hooks."""
    with contextlib.suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(text))  # normalizes escape sequences in keys
    return len(_DISABLING_SETTING_PATTERN.findall(text))
