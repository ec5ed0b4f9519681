"""One suite for all four protocols: official SDKs, the real proxy and the strict mock."""
