"""Extracts checkable claims from the agent's final message."""
