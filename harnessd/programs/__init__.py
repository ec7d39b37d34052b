"""Maps a command to its effects, using TOML tables and Python handlers for irregular syntax."""
