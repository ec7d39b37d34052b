"""Helpers and state that several gates use."""
