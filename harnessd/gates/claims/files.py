"""Checks claims that a file was created."""

import os
import re

from harnessd.gates.base import GateContext
from harnessd.gates.claims.extraction.base import Claim
from harnessd.model.effects import Selection
from harnessd.model.filesystem import LimitExceededError
from harnessd.support.paths import expand_home
from harnessd.trail.records import ToolCallCompleted
from harnessd.trail.store import DecisionFilter
from harnessd.workspace.source_files import is_source_file
from harnessd.workspace.virtual_filesystem import VirtualFileSystem

# A dotted name is a file only if it has a known extension and is not a product name. This excludes
# `user.email` and `Node.js`.
_NON_SOURCE_FILE_PATTERN = re.compile(
    r".*\.(?:mdx?|rst|txt|json|ya?ml|toml|ini|cfg|html|s?css|csv|xml|svg|png|pdf|tf|sql"
    r"|proto|ipynb)"
)
_PRODUCT_NAME_PATTERN = re.compile(
    r"(?:Node|Next|Nuxt|Nest|Vue|React|Express|Chart|Three|D3|Alpine|Moment|Day)\.js|\w+\.[mr]"
)
_SEARCH_SELECTION = Selection(exclude=(".git", "node_modules", ".venv"))


def check_file_claim(claim: Claim, context: GateContext) -> str | None:
    """Return the evidence against `claim`, or None if the file exists or may have existed.

    Also return None if the claim's subject is not recognized as a file name.
    """
    name, paths = claim.subject.removeprefix("./"), context.paths
    if not (
        is_source_file(name) or _NON_SOURCE_FILE_PATTERN.fullmatch(name)
    ) or _PRODUCT_NAME_PATTERN.fullmatch(name):
        return None
    name = expand_home(name, paths.home)
    directories = (context.event.cwd, paths.root, paths.temp_directory, "/tmp")
    if any(os.path.lexists(os.path.join(directory, name)) for directory in directories):
        return None
    path_suffix = "/" + name.replace("../", "").lstrip("/")
    if _was_touched_by_call(path_suffix, context):
        return None
    try:
        if any(
            path.endswith(path_suffix)
            for path in VirtualFileSystem(paths).iter_files(paths.root, _SEARCH_SELECTION)
        ):
            return None
    except LimitExceededError:
        return None
    return f"there is no file {claim.subject}."


def _was_touched_by_call(path_suffix: str, context: GateContext) -> bool:
    """Return whether a successful call changed or named a path that ends with `path_suffix`.

    The file may have been renamed or deleted since, or be on another machine.
    """
    session, name = context.session, os.path.basename(path_suffix)
    calls = {call.decision_id: call for call in session.list_facts(ToolCallCompleted)}
    if any(path.endswith(path_suffix) for call in calls.values() for path in call.changed_paths):
        return True
    matching_records = (
        record
        for record in session.trail.iter_decisions(
            session.project_root, DecisionFilter(session=session.session_id)
        )
        if name in record.subject
    )
    return any(
        record.id in calls and not calls[record.id].has_failed for record in matching_records
    )
