"""The scripts that a host's hooks start. They use only the standard library."""
