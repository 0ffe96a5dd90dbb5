"""Notes and progress bars, which go to standard error."""

import sys
from typing import Any

from tqdm import tqdm

silent = False  # In every process of a job but its first.


def say(note: str) -> None:
    if silent:
        return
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
    options |= {"leave": False, "disable": silent}
    return tqdm(desc=description, total=total, unit=unit, **options)


def _is_log() -> bool:
    return not sys.stderr.isatty() and "ipykernel" not in sys.modules
