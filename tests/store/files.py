"""Looking at what a folder holds."""

from pathlib import Path

FORMAT_1 = Path(__file__).parents[1] / "stored_runs" / "format-1"


def contents(folder):
    """Each file but the hidden ones, by its path in the folder."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def write_own(folder, names):
    """Puts a user's files there, and returns them as `contents` would."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return dict.fromkeys(names, b"mine")
