"""Notes and progress bars, which go to standard error."""

import re
import sys
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

silent = False  # In every process of a job but its first.
silent_here = ContextVar("silent_here", default=False)  # In a server's threads.
# Control characters but tab and newline, and those that reverse the text's direction.
_ESCAPES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def without_escapes(text: str) -> str:
    """Spells out the characters with which a label could steer a terminal."""
    return _ESCAPES.sub(lambda found: repr(found[0])[1:-1], text)


def say(note: str) -> None:
    if silent or silent_here.get():
        return
    note = without_escapes(note)
    if _is_log():
        print(note, file=sys.stderr, flush=True)
    else:
        tqdm.write(note, file=sys.stderr)


def bar(description: str, total: int, unit: str, **options: Any) -> tqdm:
    """A bar on a screen; in a log file, a line every half minute."""
    if _is_log():
        line = "{desc}: {n:,}/{total:,}, {remaining} left, {rate_fmt}{postfix}\n"
        options |= {
            "delay": 30,
            "mininterval": 30,
            "maxinterval": 60,
            "bar_format": line,
        }
    options |= {"leave": False, "disable": silent or silent_here.get()}
    return tqdm(desc=description, total=total, unit=unit, **options)


def _is_log() -> bool:
    return not sys.stderr.isatty() and "ipykernel" not in sys.modules
