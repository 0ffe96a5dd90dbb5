import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file under the test's folder, and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def facts_of():
    """Gives a split's triples as tuples of labels."""

    def facts_of(dataset, split="train"):
        heads, relations, tails = getattr(dataset, split).T
        entities = dataset.entities
        columns = entities.take(heads), dataset.relations.take(relations)
        return list(zip(*columns, entities.take(tails), strict=True))

    return facts_of
