"""Decodes a session's `RunMetadata`."""
