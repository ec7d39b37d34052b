"""The pipeline from a hook event to its response."""
