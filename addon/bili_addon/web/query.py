"""The parameters of a request to the dashboard's endpoints."""

_LONGEST_NUMBER = 12  # digits


class BadQuery(ValueError):
    """The message names the parameter and the form that it must have."""


class Query(dict[str, str]):
    def text(self, name: str) -> str:
        """The parameter, or "" if it was not given."""
        return self.get(name, "")

    def number(self, name: str, default: int = 0) -> int:
        """The parameter as a whole number. Raises `BadQuery`."""
        text = self.get(name) or str(default)
        if not text.isdecimal() or len(text) > _LONGEST_NUMBER:
            raise BadQuery(f"`{name}` must be a whole number")
        return int(text)
