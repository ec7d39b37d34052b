"""Credential detection and redaction."""
