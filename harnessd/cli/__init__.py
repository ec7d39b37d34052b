"""The command-line interface: parse arguments, call the other packages, and print results."""
