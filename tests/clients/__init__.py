"""The real coding agents, driven through `bili-launch` against the mock provider. Linux only.

They run only when asked for: `pytest tests/clients`, with `-k "opencode or kimi"` to choose. A chosen client that is
missing from `.tools/` is installed there first. table.py has one row a client, and scenario.py what each goes through.
"""
