"""One module a protocol, behind one interface. No I/O."""

import re


def recognises(path: str) -> bool:
    return bool(re.search(r"/messages(/count_tokens)?$|/chat/completions$|/responses$|[gG]enerateContent$", path))
