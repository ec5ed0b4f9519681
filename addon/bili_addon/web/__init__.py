"""The `/__bili/` endpoints. Access is settled before any of them runs: see `access.OPEN_PATHS`."""
