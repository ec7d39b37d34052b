"""Start agent processes for `harnessd run` and for a relay's successor."""
