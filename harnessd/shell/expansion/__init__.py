"""Word expansion, which converts syntax tree words to the arguments of a command."""
