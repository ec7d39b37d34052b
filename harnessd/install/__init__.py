"""The `install`, `uninstall` and `doctor` commands, and the alpha-omega importer."""
