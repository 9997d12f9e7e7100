"""What `--json` prints and `memory.jsonl` holds, one module a command.

Users' programs read these keys, so each is written out: renaming a field of a result changes no key.
"""
