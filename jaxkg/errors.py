"""The errors that are shown to a user as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class JaxkgError(ValueError):
    """Bad input or settings. The command line prints it and exits with status 2."""

    status = 2


class TemporaryError(JaxkgError):
    """A fault that may pass, such as a storage outage. The exit status is 75."""

    status = 75  # EX_TEMPFAIL, after which the launchers start a job again.


def suggestion(wrong: str, options: Iterable[str]) -> str:
    """Returns " Did you mean 'x'?" for the nearest option, or "" if none is near."""
    by_folded = {option.casefold(): option for option in options}
    nearest = difflib.get_close_matches(wrong.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
