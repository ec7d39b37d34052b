"""Handlers for git commands. The evaluator queries the repository for what they would destroy."""
