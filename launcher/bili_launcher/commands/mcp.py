"""`bili mcp`: search, restore and status for any MCP client."""

import click


@click.command("mcp")
@click.option("--all-projects", is_flag=True, help="Serve every project's conversations, not just this one's.")
def command(all_projects: bool) -> None:
    """Serve search, restore and status to an MCP client, on stdin and stdout. It changes nothing."""
    from bili_launcher.mcp_server import server  # The SDK is slow to import.

    server(all_projects).run()
