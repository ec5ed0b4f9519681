"""A title by which a person recognises a conversation."""

from bili_addon.fold.history import History, Speaker

_TURNS_SEARCHED = 4
_LONGEST = 1000  # characters


def title_of(history: History, agent_name: str = "") -> str:
    """The first words that a person typed, on one line, after a sub-agent's name. Empty if there are none."""
    return ": ".join(filter(None, (agent_name, _first_words(history))))


def _first_words(history: History) -> str:
    for index in range(min(len(history), _TURNS_SEARCHED)):
        said = [each.text[:_LONGEST] for each in history[index].utterances if each.speaker is not Speaker.UNSURE]
        if words := " ".join(said).split():
            return " ".join(words)
    return ""
