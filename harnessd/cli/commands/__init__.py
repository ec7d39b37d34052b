"""One module for each command, which has the module's name.

A module exports either `COMMAND`, the function that implements the command, or `app`, a Typer with
subcommands. Their docstrings are the help text, and the first paragraphs form the manual's command
table.
"""
