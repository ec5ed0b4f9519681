"""The schema, as numbered steps. A released step never changes; `user_version` counts those applied.

The steps run in one transaction when a store is opened, so none may take time that grows with the stored text.
"""

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE conversations (
            id TEXT PRIMARY KEY,  -- a hash of the client's session id, or random where it has none
            named INTEGER NOT NULL,  -- whether the client gave an id
            lane TEXT NOT NULL, client TEXT NOT NULL, project TEXT NOT NULL,
            protocol TEXT NOT NULL, model TEXT NOT NULL, title TEXT NOT NULL,
            started_at REAL NOT NULL, seen_at REAL NOT NULL,
            state INTEGER,  -- the newest
            status TEXT NOT NULL DEFAULT '{}',
            fold_ordered INTEGER NOT NULL DEFAULT 0
        )""",
        "CREATE INDEX conversations_by_time ON conversations (seen_at)",
        # Turns form a tree. A branch is a stretch of it with no fork, so a line of conversation is a few id ranges.
        """CREATE TABLE branches (
            id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL, parent_turn INTEGER
        )""",
        """CREATE TABLE turns (
            id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE, branch INTEGER NOT NULL,
            position INTEGER NOT NULL, first_ref INTEGER NOT NULL, data BLOB NOT NULL
        )""",
        "CREATE INDEX turns_by_branch ON turns (branch, id, first_ref, position)",
        """CREATE TABLE blocks (
            id INTEGER PRIMARY KEY AUTOINCREMENT, turn INTEGER NOT NULL,  -- at which it was applied
            number INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (turn, number)
        )""",
        # Row ids are those of turns, or of blocks negated.
        "CREATE VIRTUAL TABLE words USING fts5(text, content='', detail=none, columnsize=0)",
        """CREATE TABLE states (
            id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL,
            outline BLOB NOT NULL, hash BLOB NOT NULL, reply TEXT NOT NULL,
            line BLOB NOT NULL, base_ref INTEGER NOT NULL, next_ref INTEGER NOT NULL, tip BLOB NOT NULL,
            view BLOB NOT NULL, meter BLOB NOT NULL
        )""",
        "CREATE INDEX states_by_outline ON states (outline)",
        # Views, the long strings that they share, and summaries that wait for their fold.
        """CREATE TABLE texts (
            conversation TEXT NOT NULL, key BLOB NOT NULL, data BLOB NOT NULL, UNIQUE (key, conversation)
        )""",
        """CREATE TABLE calls (
            id INTEGER PRIMARY KEY, conversation TEXT, run TEXT NOT NULL, lane TEXT NOT NULL, at REAL NOT NULL,
            kind TEXT NOT NULL, model TEXT NOT NULL,
            fresh INTEGER NOT NULL, cached INTEGER NOT NULL, written INTEGER NOT NULL, output INTEGER NOT NULL,
            measured INTEGER NOT NULL, priced INTEGER NOT NULL,
            usd REAL NOT NULL, output_usd REAL NOT NULL, read_price REAL NOT NULL,
            alone_tokens INTEGER NOT NULL, alone_usd REAL NOT NULL,
            missed INTEGER NOT NULL, missed_usd REAL NOT NULL, cause TEXT NOT NULL,
            fold_step TEXT NOT NULL, fold_before INTEGER NOT NULL, fold_after INTEGER NOT NULL
        )""",
        "CREATE INDEX calls_by_conversation ON calls (conversation)",
        "CREATE INDEX calls_by_run ON calls (run)",
        """CREATE TABLE pins (
            id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL,  -- empty for everywhere
            text TEXT NOT NULL, UNIQUE (project, text)
        )""",
        """CREATE TABLE windows (
            upstream TEXT NOT NULL, model TEXT NOT NULL, tokens INTEGER NOT NULL, PRIMARY KEY (upstream, model)
        )""",
    ),
    (
        "ALTER TABLE conversations ADD COLUMN provider TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE conversations ADD COLUMN parent TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE conversations ADD COLUMN run TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE conversations ADD COLUMN session TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE calls ADD COLUMN outcome TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE calls ADD COLUMN plan_requests INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE calls ADD COLUMN alone_plan_requests INTEGER NOT NULL DEFAULT 0",
        # Where all of a branch's turns were sent. Empty if that is not known, as for every turn of format 1.
        "ALTER TABLE branches ADD COLUMN provider TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE turns ADD COLUMN at REAL",  # when it was first sent; null in format 1
        "CREATE INDEX conversations_by_project ON conversations (project, seen_at)",
        "CREATE INDEX conversations_by_parent ON conversations (parent)",
        "CREATE INDEX branches_by_conversation ON branches (conversation)",
        "CREATE INDEX branches_by_parent ON branches (parent_turn)",
        # Nothing reads format 1's full-text index any more. `upgrading` deletes it, since that can take long.
        "ALTER TABLE words RENAME TO old_words",
        # The search index; see `segments`.
        """CREATE TABLE segments (
            id INTEGER PRIMARY KEY AUTOINCREMENT, branch INTEGER NOT NULL,
            first_turn INTEGER NOT NULL, last_turn INTEGER NOT NULL, size INTEGER NOT NULL, words INTEGER NOT NULL,
            first_at INTEGER NOT NULL, last_at INTEGER NOT NULL, version INTEGER NOT NULL, characters INTEGER NOT NULL
        )""",
        "CREATE INDEX segments_by_branch ON segments (branch, last_turn)",
        "CREATE TABLE passages (segment INTEGER PRIMARY KEY, data BLOB NOT NULL)",
        """CREATE TABLE postings (
            segment INTEGER NOT NULL, term INTEGER NOT NULL, passages BLOB NOT NULL, PRIMARY KEY (segment, term)
        ) WITHOUT ROWID""",
        "CREATE TABLE deletions (conversation TEXT PRIMARY KEY)",  # that are not finished
        """CREATE TABLE tool_uses (
            client TEXT NOT NULL, name TEXT NOT NULL,
            tokens INTEGER NOT NULL, dormant_tokens INTEGER NOT NULL, declared_at REAL NOT NULL,
            calls INTEGER NOT NULL, dormant_calls INTEGER NOT NULL, idle_calls INTEGER NOT NULL,
            uses INTEGER NOT NULL, used_at REAL NOT NULL, usd REAL NOT NULL, saved_usd REAL NOT NULL,
            PRIMARY KEY (client, name)
        ) WITHOUT ROWID""",
        """CREATE TABLE facts (
            subject TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (subject, name)
        ) WITHOUT ROWID""",
    ),
)
