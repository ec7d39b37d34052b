"""Create checkpoints through the real hooks."""

import os

from harnessd.undo.store_lookup import open_store
from tests.support.sandbox import build_tool_fields


def record_deletions(sandbox, file_count, file_size=100):
    """Let the agent delete `file_count` new files, one per call, and return the project's store."""
    for index in range(file_count):
        sandbox.write_files({f"{index}.bin": os.urandom(file_size)})
        fields = build_tool_fields("Bash", {"command": f"rm {index}.bin"})
        sandbox.send_event("PreToolUse", **fields)
        (sandbox.project / f"{index}.bin").unlink()
        sandbox.send_event("PostToolUse", **fields, tool_response={"stdout": ""})
    return open_store(sandbox.paths)
