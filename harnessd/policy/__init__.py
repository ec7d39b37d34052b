"""Policy files: their schema, parsing, merging and trust state."""
