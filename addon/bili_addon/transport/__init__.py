"""Getting calls from the client to the relay, and everything else to where it was going."""
