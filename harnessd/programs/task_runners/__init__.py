"""Handlers for programs that run a project's scripts: package managers, make and just."""
