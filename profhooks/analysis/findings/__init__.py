"""Causes in plain words: one small function a finding."""
