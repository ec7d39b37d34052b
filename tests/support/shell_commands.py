"""List the simple commands that harnessd and shfmt find in shell text. Nothing is executed."""

import json
import subprocess
from collections import Counter

from msgspec import Struct, structs

from harnessd.shell.syntax import nodes
from harnessd.shell.syntax.parser import parse_shell

_CONSTRUCTS_BY_NODE_TYPE = {
    nodes.Pipeline: "pipe",
    nodes.If: "if",
    nodes.While: "loop",
    nodes.For: "loop",
    nodes.Case: "case",
    nodes.Function: "function",
    nodes.Substitution: "substitution",
    nodes.Chain: "chain",
}
_CONSTRUCTS_BY_SHFMT_TYPE = {
    "IfClause": "if",
    "WhileClause": "loop",
    "ForClause": "loop",
    "CaseClause": "case",
    "FuncDecl": "function",
    "CmdSubst": "substitution",
    "ProcSubst": "substitution",
    "Subshell": "subshell",
}


def compare_commands_with_shfmt(text):
    """Return "same" or "different" for the commands in `text`, or which parsers reject it."""
    expected = count_shfmt_commands(text)
    try:
        actual = count_commands(parse_shell(text))
    except nodes.ShellSyntaxError:
        return "both reject" if expected is None else "only harnessd rejects"
    if expected is None:
        return "only shfmt rejects"
    return "same" if actual == expected else "different"


def count_commands(node, constructs=frozenset()):
    """Count the simple commands under `node`.

    Each key is a tuple of enclosing constructs, assigned names, words and redirect count.
    """
    commands = Counter()
    if isinstance(node, nodes.SimpleCommand) and (node.words or node.assignments):
        names = tuple(assignment.name for assignment in node.assignments)
        words = [
            word.source if isinstance(word, nodes.Word) else word.name + "=" for word in node.words
        ]
        commands[_build_command_key(constructs, names, words, len(node.redirects))] += 1
    if isinstance(node, nodes.Subshell):
        constructs |= {"background" if node.is_background else "subshell"}
    elif type(node) in _CONSTRUCTS_BY_NODE_TYPE:
        constructs |= {_CONSTRUCTS_BY_NODE_TYPE[type(node)]}
    children = structs.astuple(node) if isinstance(node, Struct) else node
    for child in children if isinstance(children, tuple) else ():
        commands.update(count_commands(child, constructs))
    return commands


def count_shfmt_commands(text):
    """Count the commands that shfmt finds in `text`, or return None if shfmt rejects it."""
    source = text.encode()
    process = subprocess.run(
        ["shfmt", "-ln", "bash", "--to-json"], input=source, capture_output=True, check=False
    )
    if process.returncode:
        return None
    return _count_json_commands(json.loads(process.stdout), source, frozenset())


def _build_command_key(constructs, assigned_names, words, redirect_count):
    """Return a command's key, with backslashes and line continuations removed from `words`.

    The two parsers differ on escapes in backticks and continued lines. A word that contains `<<` is
    reduced to `<<`.
    """
    words = tuple(
        word.replace("\\\n", "").replace("\\", "") if "<<" not in word else "<<" for word in words
    )
    return constructs, assigned_names, words, redirect_count


def _count_json_commands(node, source, constructs):
    commands = Counter()
    if isinstance(node, dict):
        if node.get("Background"):
            constructs |= {"background"}
        if node.get("Type") == "BinaryCmd":
            operator = source[node["OpPos"]["Offset"] :][:2]
            constructs |= {"chain" if operator in (b"&&", b"||") else "pipe"}
        elif node.get("Type") in _CONSTRUCTS_BY_SHFMT_TYPE:
            constructs |= {_CONSTRUCTS_BY_SHFMT_TYPE[node["Type"]]}
        if command := _parse_json_command(node.get("Cmd") or {}, source):
            commands[_build_command_key(constructs, *command, len(node.get("Redirs") or ()))] += 1
    children = list(node.values()) if isinstance(node, dict) else node
    for child in children if isinstance(children, list) else ():
        commands.update(_count_json_commands(child, source, constructs))
    return commands


def _parse_json_command(command, source):
    """Return the assigned names and words of `command`, or None if it is not a simple command."""

    def get_word_source(node):
        if node.get("Name") and not node.get("Naked"):
            return node["Name"]["Value"] + "="
        return source[node["Pos"]["Offset"] : node["End"]["Offset"]].decode(errors="replace")

    words = [get_word_source(node) for node in command.get("Args") or command.get("Exprs") or ()]
    match command.get("Type"):
        case "CallExpr":
            return tuple(node["Name"]["Value"] for node in command.get("Assigns") or ()), words
        case "DeclClause":
            return (), [command["Variant"]["Value"], *words]
        case "LetClause":
            return (), ["let", *words]
    return None
