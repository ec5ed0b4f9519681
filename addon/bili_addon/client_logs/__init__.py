"""What bili does with the sessions that clients held without it: `bili import` and `bili estimate`."""
