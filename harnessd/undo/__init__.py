"""Checkpoints of a project, and the restores that `undo`, `rewind` and `redo` perform."""
