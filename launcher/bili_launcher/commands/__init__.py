"""Sub-commands of `bili`. Each is a module of its name, with a click command named `command`."""

# Here rather than in the modules, so that `bili --help` imports none of them.
COMMANDS = {
    "demo": "See it work on a scripted conversation, with no key and no network",
    "status": "Is it working, and what has it saved?",
    "watch": "Follow the status live",
    "web": "Open the dashboard",
    "cache": "Why the prompt cache missed, and whether folds paid back",
    "doctor": "Find what is wrong, and how to mend it",
    "search": "Search all that a conversation ever held",
    "show": "Print an original by its ref",
    "checkpoint": "Print where the task stands",
    "export": "Write a hand-off for a person or another agent",
    "fold": "Fold at the next call",
    "pin": "Pin a rule that the model is told word for word",
    "pins": "List the pinned rules",
    "unpin": "Take a pinned rule back",
    "sessions": "List the stored conversations, or delete some",
    "gc": "Delete old conversations that were never folded",
    "mcp": "Serve search, restore and status to an MCP client",
    "config": "Show each setting with its source",
    "start": "Run the proxy by itself, for clients that you point at it",
    "lanes": "List the lanes: alive, port, client, memory",
    "cert": "Print the daemon's CA and settings; add it to the system's trust, or remove it",
    "plugin": "Make a client's plain command go through its lane",
    "update": "Upgrade through whatever installed bili",
}
