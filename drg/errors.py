"""Failures that a user can act on. Their messages never quote report text."""

from collections.abc import Iterable
from difflib import get_close_matches


class DrgError(Exception):
    """Work failed, for the reason in the message."""


class InputError(DrgError, ValueError):
    """A setting, file or model cannot be used. The message gives the cause and the remedy."""


class SettingError(InputError):
    """One setting is at fault, so that a caller can point to its line."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key} {self.problem}"


def suggest(name: object, valid: Iterable[str]) -> str:
    """Name the nearest valid choice, or all of them when none is near."""
    choices = list(valid)
    nearest = get_close_matches(str(name).lower(), choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"


def first_line(error: BaseException) -> str:
    """A library's message in short. Some start with a blank line, and some have no text."""
    return str(error).strip().partition("\n")[0].strip() or type(error).__name__
