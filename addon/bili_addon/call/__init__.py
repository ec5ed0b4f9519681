"""One client call, from its request to its record. Begin reading at `pipeline`."""
