"""The errors that the `kit` command reports without a traceback, and functions that format their hints."""

import shlex
import subprocess
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

# These form one optional dependency group, so the error for either one suggests installing both.
OPTIONAL_BOOSTER_LIBRARIES = ("xgboost", "catboost")
MAX_LISTED_CHOICE_COUNT = 20


class InputError(ValueError):
    """An error in params, data or a command. The message names the file, the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        # IPython calls this hook, so a notebook shows the message without a traceback, as the command does.
        return [f"InputError: {self}"]


class MissingColumnError(InputError):
    """A table lacks a required column."""


class FileEncodingError(InputError):
    """A file cannot be decoded with the expected text encoding."""


class InvalidNumberError(InputError):
    """A cell of a floating-point column cannot be parsed as a number."""


class NotebookError(RuntimeError):
    """A notebook failed for a reason other than an `InputError`."""


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice that `word` probably misspells, or else lists the choices."""
    sorted_choices = sorted(choices)
    # A typo rarely changes the first letter or a digit: "loss" is not "goss", and "bid_size3" is not "bid_size2".
    digits = _extract_digits(word)
    candidates = [
        choice
        for choice in sorted_choices
        if choice[:1].lower() == word[:1].lower() and digits in ("", _extract_digits(choice))
    ]
    close_matches = get_close_matches(word, candidates, n=1)
    if close_matches:
        return f"Did you mean '{close_matches[0]}'?"
    listed_choices = sorted_choices[:MAX_LISTED_CHOICE_COUNT]
    if len(sorted_choices) > MAX_LISTED_CHOICE_COUNT:
        listed_choices.append("...")
    return f"Choose from: {', '.join(listed_choices)}."


def import_dependency(library: str) -> ModuleType:
    """Import a library, or raise an `InputError` that says how to install it or its OpenMP runtime."""
    try:
        return import_module(library)
    except ImportError as error:
        packages = OPTIONAL_BOOSTER_LIBRARIES if library in OPTIONAL_BOOSTER_LIBRARIES else (library,)
        command = format_shell_command(sys.executable, "-m", "pip", "install", *packages)
        raise InputError(f"This needs {library}, which is not installed. Run: {command}") from error
    except OSError as error:
        hint = "brew install libomp" if sys.platform == "darwin" else "your system's package libgomp"
        raise InputError(f"{library} cannot load its compiled code ({error}). It needs OpenMP: {hint}") from error


def format_shell_command(*arguments: object) -> str:
    """Join the arguments into a command line that is quoted for this platform's shell."""
    texts = [str(argument) for argument in arguments]
    if sys.platform == "win32":
        return subprocess.list2cmdline(texts)
    return shlex.join(texts)


def _extract_digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))
