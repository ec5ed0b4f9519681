"""The kernel: what the model sees of a history, and when that changes. No I/O, clock or protocol."""
