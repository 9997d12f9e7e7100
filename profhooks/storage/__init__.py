"""Recognises, reads and writes files."""
