"""Loading of script files, and rejection of downloaded or decoded code."""

import posixpath

from harnessd.analysis.data_flow import DataFlowTracker
from harnessd.analysis.script_language import is_dotenv_text
from harnessd.analysis.step_recorder import StepRecorder
from harnessd.model.effects import ForbiddenEffect, PowerUse, UnknownEffect
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.shell.interpreter.context import CallSite
from harnessd.shell.limits import MAX_RECURSION

_DOWNLOADED_SCRIPT_EFFECT = PowerUse(
    "unreadable", "run a script that this same command downloads or decodes"
)


class ScriptLoader:
    """Finds the source text of code, and records an effect if it cannot be analyzed."""

    def __init__(
        self, filesystem: FileSystem, recorder: StepRecorder, data_flow: DataFlowTracker
    ) -> None:
        self.filesystem = filesystem
        self.recorder = recorder
        self.data_flow = data_flow

    def load_script(
        self, path: str, site: CallSite, step: int, is_shell_script: bool
    ) -> AbstractString | None:
        """Return the content of the script at `path`, or None if it cannot be analyzed.

        Record the read of the script, and an effect if it is downloaded, unresolved, missing or
        binary.
        """
        text = None if site.is_remote or UNKNOWN in path else self.filesystem.read_content(path)
        if text is not None:
            self.data_flow.record_sink([TaintSource("file", path)], "use", site, step)
        if text and _find_untrusted_source(text):
            self.recorder.add_effect(_DOWNLOADED_SCRIPT_EFFECT, site, step)
        elif is_shell_script and path == UNKNOWN:
            self.recorder.add_effect(
                PowerUse("unreadable", "run a script whose name cannot be resolved statically"),
                site,
                step,
            )
        elif text is None or text.text == UNKNOWN or "\0" in text.text[:1024]:
            self.recorder.add_effect(UnknownEffect(posixpath.basename(path)), site, step)
        elif site.call_stack.count(path) < MAX_RECURSION:
            return text
        return None

    def reject_downloaded_code(self, code: AbstractString, site: CallSite, step: int) -> bool:
        """Record an effect and return True if `code` is downloaded or decoded.

        Otherwise record the sources of `code` as used, and return False. That includes code that
        only embeds a downloaded value, such as a version number.
        """
        untrusted_source = _find_untrusted_source(code)
        if untrusted_source is None or not (
            code.is_known or not code.text.strip(UNKNOWN + " \t\n;")
        ):
            self.data_flow.record_sink(code.sources, "use", site, step)
            return False
        if any(
            source.kind == "file" and source.name in self.recorder.written_paths
            for source in code.sources
        ):
            self.recorder.add_effect(_DOWNLOADED_SCRIPT_EFFECT, site, step)
        else:
            self.recorder.add_effect(
                ForbiddenEffect(
                    "run_download", f"run code straight from a {untrusted_source.kind}"
                ),
                site,
                step,
            )
        return True

    def find_dotenv_source(self, code: AbstractString) -> str | None:
        """Return the dotenv file that `code` derives from, or None if there is none.

        `eval "$(grep -v '^#' .env)"` has at most the effects of `source .env`.
        """
        files = (
            self.data_flow.list_source_files(code) if not code.text.strip(UNKNOWN + " \n") else []
        )
        content = self.filesystem.read_content(files[0]) if len(files) == 1 else None
        return files[0] if content and is_dotenv_text(content.text) else None

    def find_source_file(self, code: AbstractString) -> str | None:
        """Return the source file whose content equals `code`, or None if there is none.

        `cat setup.sh | sh` is equivalent to `sh setup.sh`.
        """
        for source in code.sources if code.is_known else ():
            content = (
                self.filesystem.read_content(source.name)
                if source.kind == "file" and UNKNOWN not in source.name
                else None
            )
            if content and content.text.strip() == code.text.strip():
                return source.name
        return None


def _find_untrusted_source(code: AbstractString) -> TaintSource | None:
    return next((source for source in code.sources if source.kind in ("download", "decoder")), None)
