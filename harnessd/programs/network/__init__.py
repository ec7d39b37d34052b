"""Handlers for network clients."""
