import pytest

from harnessd.trail.records import Fact, SessionState, ToolCallCompleted
from harnessd.trail.session_store import SessionStore
from harnessd.trail.store import Trail


@pytest.mark.parametrize("base_class", [Fact, SessionState, ToolCallCompleted])
def test_stored_class_without_own_storage_key_raises_type_error(base_class):
    with pytest.raises(TypeError, match="WithoutKey must declare `storage_key"):

        class WithoutKey(base_class):
            pass


@pytest.mark.parametrize("base_class", [Fact, SessionState])
def test_stored_class_with_duplicate_storage_key_raises_type_error(base_class):
    with pytest.raises(TypeError, match=r"storage_key 'Ran' of .*Duplicate is already used by"):

        class Duplicate(base_class):
            storage_key = "Ran"


def test_trail_with_class_name_unlike_storage_key_stores_the_key(tmp_path):
    class RenamedFact(Fact):
        storage_key = "OriginalFact"

    class RenamedState(SessionState):
        storage_key = "OriginalState"

        count: int = 0

    trail = Trail(tmp_path)
    session = SessionStore(trail, "/project", "session")
    session.record_fact(fact := RenamedFact())
    with session.update_state(RenamedState) as state:
        state.count = 1

    assert trail.database.execute_sql("SELECT kind FROM facts") == [("OriginalFact",)]
    assert trail.database.execute_sql("SELECT name FROM state") == [("OriginalState",)]
    reopened_session = SessionStore(trail, "/project", "session")
    assert reopened_session.list_facts(RenamedFact) == [fact]
    assert reopened_session.get_state(RenamedState).count == 1
    trail.database.close()
