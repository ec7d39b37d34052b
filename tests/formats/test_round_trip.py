"""Every value that the released commit stored decodes and encodes again without loss."""

import contextlib
import json
import sqlite3

import msgspec
import pytest

from tests.formats.discovery import IDENTIFYING_FIELDS, describe_schema, find_stored_class
from tests.formats.environment import read_released_json, read_released_text

# `allow`, `pause`, the run token and authored files are plain JSON values, not classes.
DOCUMENTS_QUERY = """
SELECT 'decision', entry FROM decisions
UNION ALL SELECT kind, fact FROM facts
UNION ALL SELECT iif(name GLOB 'task *', 'pin', name), value FROM state WHERE value GLOB '{*'
"""


def load_released_documents():
    """Return the stored documents by the name of their format."""
    documents = {
        name: [read_released_json(name)] for name in IDENTIFYING_FIELDS if name.endswith(".json")
    }
    del documents["ballot.json"]  # a verbatim copy of the user's file, which is never encoded
    documents["snapshot"] = list(read_released_json("snapshots.json").values())
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(read_released_text("trail.sql"))
        for name, text in connection.execute(DOCUMENTS_QUERY):
            documents.setdefault(name, []).append(json.loads(text))
    return documents


DOCUMENTS = load_released_documents()


@pytest.mark.parametrize("name", DOCUMENTS)
def test_released_document_decoded_and_encoded_is_unchanged(name):
    stored_class = find_stored_class(name)
    for document in DOCUMENTS[name]:
        decoded = msgspec.json.decode(json.dumps(document), type=stored_class)
        assert json.loads(msgspec.json.encode(decoded)) == document


def test_stored_classes_keep_every_released_field_literal_and_default():
    """Most classes omit defaults, so changing a default changes what an old file means."""
    current_lines = set()
    for name in {*DOCUMENTS, *IDENTIFYING_FIELDS}:
        current_lines |= describe_schema(name, find_stored_class(name))

    assert set(read_released_text("schemas.txt").splitlines()) - current_lines == set()
