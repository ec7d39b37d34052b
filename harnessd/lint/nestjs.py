"""The three lint rules for NestJS classes."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from harnessd.inline.frontends.tree_sitter_base import get_source_text, list_named_children
from harnessd.lint.file_structure import LintFinding

CLASS_NODE_TYPES = ("class_declaration", "abstract_class_declaration", "class")
_IDENTIFIER_NODE_TYPES = ("identifier", "type_identifier", "property_identifier")
_REPOSITORY_PATTERN = re.compile(r"\w*(?:Repository|Repo)|repository|repo|\w*_REPOSITORY")


def iter_class_findings(declaration: Node) -> Iterator[LintFinding]:
    name, body = (
        get_source_text(declaration.child_by_field_name("name")),
        declaration.child_by_field_name("body"),
    )
    export_node = (
        declaration.parent
        if declaration.parent and declaration.parent.type == "export_statement"
        else None
    )
    nodes = [*list_named_children(declaration), *list_named_children(export_node)]
    decorators = {
        re.split(r"\W", get_source_text(node)[1:])[0] for node in nodes if node.type == "decorator"
    }
    if "Controller" in decorators and (repository_node := _find_repository_use(body)):
        yield _build_finding(
            repository_node,
            "controller-repo",
            f"{name} uses {get_source_text(repository_node)}; go through a service or a bus",
        )
    if "QueryHandler" in decorators:
        for method in list_named_children(body):
            if entity := _get_returned_entity_name(method):
                yield _build_finding(
                    method, "query-returns-entity", f"{name} returns {entity}; return a DTO"
                )
    heritage = "".join(get_source_text(node) for node in nodes if node.type == "class_heritage")
    if re.match(r"extends\s+(?:\w+\.)?ValueObject\b", heritage) and not _has_freeze_call(body):
        yield _build_finding(declaration, "vo-not-frozen", f"{name} never calls Object.freeze")


def _find_repository_use(body: Node | None) -> Node | None:
    """Return the node in `body` that names a repository, or None.

    Only injected types and members of `this` count, because a local variable `repo` may be
    anything.
    """
    for node in _iter_descendants(body):
        parent = node.parent
        is_member = parent and get_source_text(parent.child_by_field_name("object")) == "this"
        is_repository_name = node.type in _IDENTIFIER_NODE_TYPES and _REPOSITORY_PATTERN.fullmatch(
            text := get_source_text(node)
        )
        if is_repository_name and (
            is_member
            or (text[0].isupper() and not text.endswith("Repo"))
            or text == "getRepository"
        ):
            return node
    return None


def _get_returned_entity_name(method: Node) -> str:
    if any(
        get_source_text(part) in ("private", "protected") for part in list_named_children(method)
    ):
        return ""
    names = [
        get_source_text(node)
        for node in _iter_descendants(method.child_by_field_name("return_type"))
        if node.type in _IDENTIFIER_NODE_TYPES
    ]
    is_mapped = any("Dto" in name or "Response" in name for name in names)
    return "" if is_mapped else next((name for name in names if "Entity" in name), "")


def _has_freeze_call(body: Node | None) -> bool:
    calls = (node for node in _iter_descendants(body) if node.type == "call_expression")
    return any(
        get_source_text(call.child_by_field_name("function")) == "Object.freeze" for call in calls
    )


def _iter_descendants(root: Node | None) -> Iterator[Node]:
    pending = [root] if root else []
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def _build_finding(node: Node, rule: str, message: str) -> LintFinding:
    return LintFinding(node.start_point.row + 1, rule, message)
