"""The scripted model's summaries: filler of the length that was asked for, at that length's full price."""

import re

from tests.mock.prompt import BYTES_PER_TOKEN

BYTES_PER_WORD = 7.4
UNASKED_SHARE, LONGEST_UNASKED, SHORTEST = 1 / 24, 4000, 300
HEADING = re.compile(r"^\s*Compressible ranges", re.MULTILINE)
RANGE = re.compile(r"^\W*([mb]\d+)\s*[–-]\s*([mb]\d+)(?:.*about (\d+) words)?", re.MULTILINE)
CHECKPOINT = re.compile(r"`checkpoint`.*at most (\d+) words")


def usual_length(tokens):
    """Characters in a summary of so many tokens, where nobody names a length."""
    return max(SHORTEST, min(tokens * UNASKED_SHARE, LONGEST_UNASKED) * BYTES_PER_TOKEN)


def compress_arguments(instruction, writer, unsummarised_tokens):
    """None unless `instruction` asks for a summary."""
    *before, listing = HEADING.split(instruction)
    if not before or not (ranges := RANGE.findall(listing)):
        return None
    usual = usual_length(unsummarised_tokens / len(ranges))
    content = [
        {"startId": first, "endId": last, "summary": writer.prose(int(words) * BYTES_PER_WORD if words else usual)}
        for first, last, words in ranges
    ]
    checkpoint = CHECKPOINT.search(instruction)
    return {"content": content} | (
        {"checkpoint": writer.prose(int(checkpoint[1]) * BYTES_PER_WORD)} if checkpoint else {}
    )
