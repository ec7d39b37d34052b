"""A chain of sessions that work through the ledger. One session at a time holds the lease."""
