"""The trail: the SQLite record of decisions and of the outcomes of calls."""
