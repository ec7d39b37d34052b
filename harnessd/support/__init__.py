"""Utilities that several layers share: files, locks, subprocesses, paths and text."""
