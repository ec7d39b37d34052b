"""The schemas of a policy file's tables."""
