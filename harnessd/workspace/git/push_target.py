"""The remote and the refs that a `git push` would change, according to git's configuration."""

import re

from harnessd.model.effects import GitPush
from harnessd.model.values import UNKNOWN
from harnessd.workspace.git import command as git
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.virtual_filesystem import VirtualFileSystem

_VERSION_TAG_PATTERN = re.compile(r"v?\d+\.\d+.*|v\d+")


class PushTarget:
    """The directory, remote, URL and refspecs of one push, with git's defaults applied."""

    def __init__(self, effect: GitPush, filesystem: VirtualFileSystem) -> None:
        self._filesystem = filesystem
        is_resolved = UNKNOWN not in effect.directory
        self.directory = (
            filesystem.resolve_path(effect.directory) if is_resolved else effect.directory
        )
        self._git_state = (
            None if UNKNOWN in self.directory else filesystem.find_git_state(self.directory)
        )
        self._config = self._read_config()
        self.branch = (self._git_state.branch or "") if self._git_state else UNKNOWN
        remote_keys = (
            f"branch.{self.branch}.pushremote",
            "remote.pushdefault",
            f"branch.{self.branch}.remote",
        )
        self.remote = effect.remote or next(
            filter(None, map(self._get_config_value, remote_keys)), "origin"
        )
        push_url = self._get_config_value(f"remote.{self.remote}.pushurl")
        self.url = push_url or self._get_config_value(f"remote.{self.remote}.url")
        self.refspecs = list(effect.refspecs) or self._get_default_refspecs()

    def resolve_remote_ref(self, refspec: str) -> str:
        """Return the full name of the ref that `refspec` changes on the remote."""
        source, colon, target = refspec.removeprefix("+").partition(":")
        name = target or source or "*"
        name = self.branch if name in ("HEAD", "@") else name
        if not colon and self._get_config_value("push.default") in ("upstream", "tracking"):
            name = self._get_config_value(f"branch.{name}.merge") or name
        if name.startswith(("heads/", "tags/")):
            return f"refs/{name}"
        if name.startswith("refs/"):
            return name
        return f"refs/{'tags' if self._is_likely_tag(source or name) else 'heads'}/{name}"

    def _read_config(self) -> dict[str, list[str]]:
        """Return the git config, including changes made by earlier steps of the tool call."""
        if not self._git_state:
            return {}
        try:
            config = git.read_git_config(self._git_state.checkout.main_root, self._filesystem.paths)
        except GitQueryError as error:  # the arguments alone may still warrant a denial
            config, self._filesystem.git_failure = {}, error
        return config | {key: [value] for key, value in self._git_state.config.items()}

    def _get_config_value(self, key: str) -> str:
        return self._config.get(key, [""])[-1]

    def _get_default_refspecs(self) -> list[str]:
        if self._get_config_value(f"remote.{self.remote}.mirror") == "true":
            return ["+refs/heads/*"]
        return self._config.get(f"remote.{self.remote}.push") or [
            ":" if self._get_config_value("push.default") == "matching" else "HEAD"
        ]

    def _is_likely_tag(self, name: str) -> bool:
        """Return whether `name` is a tag, or is not a branch and looks like a version."""
        if name in ("HEAD", "@", self.branch) or UNKNOWN in name:
            return False
        tag_ref, branch_ref = f"refs/tags/{name}", f"refs/heads/{name}"
        existing_refs = []
        if self._git_state:
            if name in self._git_state.tags:
                return True
            arguments = ("for-each-ref", "--format=%(refname)", tag_ref, branch_ref)
            output = self._filesystem.query_git(self._git_state.checkout.main_root, *arguments)
            existing_refs = (output or "").split()
        return tag_ref in existing_refs or (
            branch_ref not in existing_refs and bool(_VERSION_TAG_PATTERN.fullmatch(name))
        )
