"""Handlers for local programs whose syntax the table format cannot express."""
