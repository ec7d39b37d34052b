"""The shell lexer and parser, which convert source text to a syntax tree."""
