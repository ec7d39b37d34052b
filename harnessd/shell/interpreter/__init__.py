"""The abstract interpreter, which tracks shell state and reports each command that could run."""
