"""The proxy: a mitmproxy addon that folds old history in model calls."""
