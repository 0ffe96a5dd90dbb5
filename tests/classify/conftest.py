from types import SimpleNamespace

import numpy as np
import pytest

CLASSES = ("art", "law", "math")


@pytest.fixture
def write(tmp_path):
    def write(name, rows):
        path = tmp_path / name
        path.write_text("".join("\t".join(row) + "\n" for row in rows))
        return str(path)

    return write


@pytest.fixture(scope="session")
def school():
    """People read two of their subject's six books; no one book gives it away."""
    rng = np.random.default_rng(0)
    truth = {f"p{n:02}": CLASSES[n % 3] for n in range(72)}
    facts = [(person, "type", "Person") for person in truth]
    for person, subject in truth.items():
        facts += [(person, "reads", f"{subject}{b}") for b in rng.permutation(6)[:2]]
        facts.append((person, "lives_in", f"town{rng.integers(4)}"))
    for subject in CLASSES:
        facts += [(f"{subject}{b}", "type", "Book") for b in range(6)]
        facts += [(f"{subject}{b}", "shelf", f"shelf_{subject}") for b in range(6)]
    facts.append(("hermit", "knows", "ghost"))
    labels = list(truth.items())
    return SimpleNamespace(
        facts=facts, truth=truth, train=labels[:45], test=labels[45:60]
    )
