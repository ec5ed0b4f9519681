"""`python -m bili_launcher` is `bili`, for callers that cannot count on PATH."""

from bili_launcher.cli import main

main()
