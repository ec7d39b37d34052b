"""One module for each kind of effect that the policy checks."""
