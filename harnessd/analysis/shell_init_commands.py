"""Well-known commands that print shell initialization code, as in `eval "$(pyenv init -)"`."""

import posixpath
import re
from collections.abc import Sequence

from harnessd.model.values import AbstractString

_SHELL_INIT_PATTERN = re.compile(
    r"""(?:
      (?:py|rb|nod|go|j|pl|php|ex|lua|tf|swift|any)env\ (?:init|virtualenv-init)
    | (?:starship|zoxide|atuin|mcfly|oh-my-posh|frum|luarocks)\ (?:init|path)
    | (?:brew|devbox)\ (?:shellenv|global\ shellenv)
    | direnv\ (?:hook|export|dotenv)
    | (?:mise|rtx)\ (?:activate|env|hook-env)
    | (?:fnm|opam|go|sdk|vfox|proto|hermit)\ (?:env|activate)
    | (?:conda|mamba|micromamba)\ shell(?:\.\w+)?
    | pixi\ shell-hook | poetry\ env\ activate | pdm\ venv\ activate | nix\ print-dev-env
    | docker-machine\ env | minikube\ (?:\S+\ )*(?:docker|podman)-env | crc\ oc-env
    | aws\ configure\ export-credentials | op\ signin
    | ssh-agent | gpg-agent | keychain | dbus-launch | gnome-keyring-daemon
    | dircolors | lesspipe(?:\.sh)?
    | path_helper | gimme | getopt | register-python-argcomplete | thefuck | fzf\ --(?:ba|z)sh
    | [\w.-]+\ (?:completions?|generate-shell-completion)
    )(?:\ |$)""",
    re.X,
)


def is_shell_init_command(argv: Sequence[AbstractString]) -> bool:
    return bool(
        _SHELL_INIT_PATTERN.match(
            " ".join(
                [posixpath.basename(argv[0].text), *(argument.text[:40] for argument in argv[1:6])]
            )
        )
    )
