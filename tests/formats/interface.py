"""List the public interface, one name a line, as in `interface.txt`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from tests.formats.discovery import find_class_by_fields, list_module_values
from tests.formats.environment import create_environment, read_released_json, write_file

LISTING_PATH = Path(__file__).with_name("interface.txt")
HOSTS = ["claude", "codex", "copilot", "cursor", "gemini", "opencode"]
# The label of each `--json` output, and the arguments after it.
JSON_COMMANDS = {
    "audit": [],
    "ballot --check": ["../ballot.json"],
    "ballot --list": [],
    "check": ["rm -r drafts"],
    "diff": [],
    "doctor": [],
    "lint": ["--max-params", "0", "example.py"],
    "log": [],
    "policy digest": [],
    "policy schema": [],
    "policy show": [],
    "policy validate": [],
    "prior-art check": ["example"],
    "relay status": [],
    "replay": ["../transcript.jsonl"],
    "report": [],
    "rewind --list": [],
    "route": [],
    "route budget": [],
    "route code": ["simple"],
    "route stats": [],
    "status": [],
    "task add": ["Example", "--accept", "true"],
    "task list": [],
    "task next": [],
    "task show": ["T-1"],
    "undo --list": [],
    "undo --yes": [],
    "redo --yes": [],  # after `undo --yes`, which it reverses
    "rewind --yes": [],
    "why": ["00000000"],
}


def list_commands(environment, command=()):
    """Yield `command`, its flags and its subcommands, as `--help` prints them."""
    help_text = environment.run_cli(*command, "--help")
    label = " ".join(["harnessd", *command])
    yield f"command {label}"
    for declaration in re.findall(r"^ {1,6}(-\S+(?: \S+)*)", help_text, re.MULTILINE):
        for flag in re.findall(r"(?:^|, | / )(--?[a-z][\w-]*)", declaration):
            yield f"flag {label} {flag}"
    _, _, commands_section = help_text.lower().partition("commands:\n")
    for name in re.findall(r"^ {2,4}([a-z][\w-]*)", commands_section, re.MULTILINE):
        yield from list_commands(environment, (*command, name))


def list_json_paths(value, path=""):
    if isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            yield from list_json_paths(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_json_paths(item, f"{path}[]")


def list_policy_keys(schema, definitions, path=""):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for key, member in schema.get("properties", {}).items():
        yield f"policy {path}.{key}"
        yield from list_policy_keys(member, definitions, f"{path}.{key}")
    for value in schema.get("enum", ()):
        yield f"policy {path} = {json.dumps(value)}"
    for member in schema.get("anyOf", ()):
        yield from list_policy_keys(member, definitions, path)
    for keyword, suffix in [
        ("items", "[]"),
        ("additionalProperties", ".*"),
        ("propertyNames", ".KEY"),
    ]:
        if isinstance(schema.get(keyword), dict):
            yield from list_policy_keys(schema[keyword], definitions, path + suffix)


def list_program_table_keys():
    entry_class = find_class_by_fields({"aliases", "does", "rules"})
    yield from (f"program-table key {key}" for key in entry_class.__struct_encode_fields__)
    (verbs,) = [
        value
        for value in list_module_values()
        if isinstance(value, Mapping) and "script-or-run" in value
    ]
    yield from (f"program-table verb {verb}" for verb in verbs)


def record_turn(environment):
    """Send the events of a turn whose one call creates a file."""
    environment.send_event("prompt", {"hook_event_name": "UserPromptSubmit", "prompt": "Add notes"})
    path = environment.project / "created.txt"
    tool_input = {"file_path": str(path), "content": "text\n"}
    environment.get_decision("Write", tool_input, tool_use_id="write-1")
    write_file(path, tool_input["content"])
    payload = {"hook_event_name": "PostToolUse", "tool_name": "Write", "tool_use_id": "write-1"}
    environment.send_event("post_tool", payload | {"tool_input": tool_input, "tool_response": {}})


def collect_json_outputs(environment):
    """Return each command's `--json` output, for inputs that leave no list empty."""
    tool_use = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "npm publish"}}
    transcript_line = {"type": "assistant", "message": {"content": [tool_use]}}
    write_file(environment.home / "transcript.jsonl", json.dumps(transcript_line))
    write_file(environment.home / "ballot.json", json.dumps(read_released_json("ballot.json")))
    write_file(environment.project / "example.py", "def identity(value):\n    return value\n")
    write_file(environment.project / "AGENTS.md", "Never run `git push`.\n")
    environment.run_cli("prior-art", "new", "example")
    environment.get_decision("Bash", {"command": "ls"})
    record_turn(environment)
    outputs = {
        label: environment.run_cli_json(*label.split(), *arguments, exit_codes=(0, 1, 2))
        for label, arguments in JSON_COMMANDS.items()
    }
    submission = read_released_json("submission.json")
    return outputs | {"ballot": environment.submit_ballot("../ballot.json", submission)}


def list_manifest_additions(*arguments):
    """An addition's path and name are its identity, so a new name would duplicate it on upgrade."""
    with create_environment() as environment:
        host_flags = [f"--host={host}" for host in HOSTS]
        environment.run_cli("install", *host_flags, *arguments, exit_codes=(0, 1))
        (manifest_path,) = environment.root.rglob("manifest.json")
        manifest_text = manifest_path.read_text().replace(f"{environment.root}/", "/example/")
        return [
            f"manifest {addition['path']}: {addition['name']}"
            for addition in json.loads(manifest_text)["additions"]
        ]


def list_interface():
    with create_environment() as environment:
        environment.load_released_data()
        lines = set(list_commands(environment))
        outputs = collect_json_outputs(environment)
    schema = outputs.pop("policy schema")
    lines.update(list_policy_keys(schema, schema["$defs"]))
    lines.update(f"policy-schema definition {name}" for name in schema["$defs"])
    lines.update(f"doctor-check {check['check']}" for check in outputs["doctor"]["checks"])
    for label, output in outputs.items():
        lines.update(f"json {label}: {path}" for path in list_json_paths(output))
    lines.update(list_program_table_keys())
    lines.update(list_manifest_additions("--enhance", "--workflow", "--fast"))
    lines.update(list_manifest_additions("--user"))
    return lines
