"""Where the kernel meets the world: states, models, summary calls and accounts."""
