"""The proxy process: its one port, and who serves each connection to it."""
