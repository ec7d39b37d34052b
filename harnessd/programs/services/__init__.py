"""Handlers for service clients whose syntax the table format cannot express."""
