"""A title by which a person recognises a conversation."""

from bili_addon.fold.history import History, Speaker

_TURNS_SEARCHED = 4
_LONGEST = 1000  # characters


def title_of(history: History) -> str:
    """The first words that a person typed, on one line. For a sub-agent that is its brief. Empty if there are none."""
    for index in range(min(len(history), _TURNS_SEARCHED)):
        said = [each.text for each in history[index].utterances if each.speaker is not Speaker.UNSURE]
        if title := " ".join(" ".join(said)[:_LONGEST].split()):
            return title
    return ""
