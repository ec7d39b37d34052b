"""A local daemon that evaluates a coding agent's tool calls against a project's policy."""
