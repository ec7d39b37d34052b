"""The program table format: schema, patterns, verbs and examples."""
