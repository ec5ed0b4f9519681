"""One SQLite file, shared by all lanes: originals, views, search and the ledger."""
