"""Where downloads, text vectors and compiled programs are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    chosen = os.environ.get("JAXKG_CACHE")
    return (
        Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("jaxkg")
    )
