"""Taking a browser to the dashboard, and serving the page where no one proxy can."""

import asyncio
import html
import threading
import webbrowser

import click

from bili_addon import paths
from bili_addon.secret import install_secret
from bili_launcher import lanes
from bili_launcher.options import say
from bili_launcher.overview import proxies


def visit(origin: str, open_browser: bool, session: str = "") -> None:
    """Print the dashboard's address, and open it. With `session`, the page begins at that conversation."""
    # A fragment is never sent to a server, so the secret reaches the page's script and nothing else.
    url = f"{origin}/#secret={install_secret()}" + (f"&session={session}" if session else "")
    click.echo(url)
    if open_browser:
        # Other users can read a browser's arguments, but not this file.
        door = paths.private_dir(paths.state_dir()) / "dashboard.html"
        door.touch(mode=0o600)
        door.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', "utf-8")
        webbrowser.open(door.as_uri())


def serve(port: int, open_browser: bool, session: str = "") -> None:
    """Serve the dashboard, with every lane's state, until Ctrl-C. Port 0 is any that is free."""
    from aiohttp import web

    from bili_addon.web import dashboard
    from bili_addon.web.access import Access

    app = web.Application(middlewares=[Access(lanes.LOOPBACK, install_secret()).middleware])
    app.add_routes(dashboard.routes(lambda: asyncio.to_thread(proxies)))
    with lanes.listen(lanes.LOOPBACK, port) as listening:
        origin = f"http://{lanes.LOOPBACK}:{listening.getsockname()[1]}"
        say("serving the dashboard until Ctrl-C")
        # Some browsers do not return until they are closed.
        threading.Thread(target=visit, args=(origin, open_browser, session), daemon=True).start()
        web.run_app(app, sock=listening, print=None, access_log=None, shutdown_timeout=0.1)
