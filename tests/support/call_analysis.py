"""Helpers that analyze tool calls in the sample project, without executing them."""

from harnessd.analysis.tool_call import analyze_call
from harnessd.model.tool_calls import RunShell, ToolCall
from harnessd.programs.registry import ProgramRegistry
from harnessd.workspace.virtual_filesystem import VirtualFileSystem


class SampleAnalyzer:
    """Analyzes requests in the project of `sandbox`. A str request is a shell command."""

    def __init__(self, sandbox):
        self.root = str(sandbox.project)
        self.paths = sandbox.paths
        self.registry = ProgramRegistry()

    def build_call(self, request):
        return ToolCall(
            "Tool", self.root, (RunShell(request) if isinstance(request, str) else request,)
        )

    def analyze_request(self, request):
        return analyze_call(self.build_call(request), VirtualFileSystem(self.paths), self.registry)

    def list_effects(self, request):
        return self.analyze_request(request).effects

    def list_unreadable_summaries(self, request):
        return [
            effect.summary
            for effect in self.list_effects(request)
            if getattr(effect, "power", "") == "unreadable"
        ]
