"""Static analysis of a tool call, which produces its steps and their effects."""
