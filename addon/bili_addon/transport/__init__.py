"""What every way in and out is built from: calls, hosts, routes, guards and tunnels."""
