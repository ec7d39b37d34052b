"""Parse shell text and determine the commands that it would run, without running them."""
