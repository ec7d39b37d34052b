"""Shared test helpers: a temporary home and project, and real clients to run in them."""
