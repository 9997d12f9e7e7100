"""Causes in plain words. Each kind of finding is one function under `@rule`; `diagnose` runs them all."""
