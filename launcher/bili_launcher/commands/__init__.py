"""Sub-commands of `bili`, one a module. Each module has a click command named `command`."""
