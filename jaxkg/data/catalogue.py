"""Named datasets: a folder under $JAXKG_DATA, or a checksummed download."""

import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jaxkg.cache import cache_folder
from jaxkg.errors import JaxkgError, TemporaryError
from jaxkg.store.writing import replacing


@dataclass(frozen=True)
class Release:
    """Where a dataset is published. Archives are unpacked into one flat folder."""

    files: dict[str, str]  # Each address, with its SHA-256.
    columns: tuple[str, ...] | None = None
    trim: bool = False  # Only where the authors' own reader trims.
    texts: tuple["Texts", ...] = ()


class Texts(NamedTuple):
    """A published file of `id<TAB>text` lines, at a fixed commit."""

    table: str  # "entities" or "relations".
    url: str
    # A pattern for the text, with a group for its `name`, its `description` or both.
    pattern: str = "(?P<name>.*)"


_GITHUB = "https://raw.githubusercontent.com"
_CONVE = f"{_GITHUB}/TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca"
_INDUCTIVE = f"{_GITHUB}/BinWang28/InductivE/28ac8f2799ee01b6fa8f8648e2e68cf09f929eb7"
_KBGAT = (
    f"{_GITHUB}/deepakn97/relationPrediction/157e09e0b6d8d4facbc2f90c9d1fdfb821d0ad4a"
)
_RGCN = f"{_GITHUB}/tkipf/relational-gcn/4bec1341dd46b72bf482f7ed26c2dca4533577f6"
_GATED = f"{_GITHUB}/pbloem/gated-rgcn/44d9324f9a6821fb12dcea98f669ed0aa6ab401b"
_EXPLAINABLE = (
    f"{_GITHUB}/LuThe17/explainable-RGCNs-and-RGATs/"
    "9fef91ebade8bd6aec9794fa67fac6d767540141"
)
_KG_BERT = f"{_GITHUB}/yao8839836/kg-bert/0b8f625108efcb9b43603b6840f2548ff3d3c973/data"
_STAR = f"{_GITHUB}/wangbo9719/StAR_KGC/a42a82c4a3510110e434611191b922ee0613495f/StAR"
# No checksum is known for these graphs, so they are never downloaded.
_LOCAL_ONLY = ("bgs", "am")


def _conve(archive: str, checksum: str, *texts: Texts) -> Release:
    return Release({f"{_CONVE}/{archive}.tar.gz": checksum}, texts=texts)


def _splits(folder: str, **checksums: str) -> dict[str, str]:
    return {f"{folder}/{split}.txt": value for split, value in checksums.items()}


def _labelled(name: str, folder: str, *, graph: str, train: str, test: str) -> Release:
    return Release(
        {
            f"{folder}/{name}_stripped.nt.gz": graph,
            f"{_RGCN}/rgcn/data/{name}/trainingSet.tsv": train,
            f"{_RGCN}/rgcn/data/{name}/testSet.tsv": test,
        }
    )


RELEASES = {
    "wn18rr": _conve(
        "WN18RR",
        "1eb9152f804c140d163462c0d49f65e5a0b30ab5fbb375c5e3353c11a6249060",
        Texts(
            "entities",
            f"{_KG_BERT}/WN18RR/entity2text.txt",
            "(?P<name>.*?)(?:, (?P<description>.*))?",
        ),
        Texts("relations", f"{_KG_BERT}/WN18RR/relation2text.txt"),
    ),
    "fb15k-237": _conve(
        "FB15k-237",
        "311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8",
        Texts("entities", f"{_KG_BERT}/FB15k-237/entity2text.txt"),
        Texts(
            "entities",
            f"{_STAR}/data/FB15k-237/fb-entity2text-new.txt",
            ".*?(?: -- (?P<description>.*))?",
        ),
        Texts("relations", f"{_KG_BERT}/FB15k-237/relation2text.txt"),
    ),
    "umls": _conve(
        "umls", "26223aa91f0ec8db2324e0f489b9a4425e04d1d0df72ce5cfd62af4b91aee6fd"
    ),
    "kinships": _conve(
        "kinship", "a3cb9ca67213eb38133aebc12901195e283d844ebd59f1a6cbf2d4fa12ced4e6"
    ),
    "nations": _conve(
        "nations", "feb3e3e027103089934ea7dfb67d2048d8a43e65d6757a86f2e037acb66f640b"
    ),
    "nell-995": Release(
        _splits(
            f"{_KBGAT}/data/NELL-995",
            train="826606112803d19cef310b45a908e6793d89c0ce99fed60d71a9c2095b71d8f6",
            valid="9c02548083036fd7ccc4ccec649a633fc3a58c544a0d28496cd751c35fef23a8",
            test="09984fa351609e449a4bef5dc45d8c358eb12e4e6aae4e11b9af9ba19b96e0ef",
        )
    ),
    "cn-100k": Release(
        _splits(
            f"{_INDUCTIVE}/dataset_only/CN-100K",
            train="8fd8b132482fa17837e74084c6d3e0c88c828999990cffe1cf036013de906c16",
            valid="109a14c6e165cc523255afa551890f8ea9f809b04c431098e550fa0a82b05ff5",
            test="78a042e181118c46f678253cf1243ae190fd2a3511b01671a8b9bc049194bb67",
        ),
        columns=("2", "1", "3"),
        trim=True,
    ),
    "cn-82k": Release(
        _splits(
            f"{_INDUCTIVE}/dataset_only/CN-82K",
            train="c951114f2c4e7e57a16761b8b3d46f92540eb6cc678be6838f573ed847972626",
            valid="070525c4108eb0fb51444071db12105810a318a91cd36ac0797f23eee9828e3a",
            test="9dcb055f1eb78dee710fa4d4e1f35febfb397f35571773317827746277ab6d3d",
        ),
        columns=("2", "1", "3"),
        trim=True,
    ),
    "aifb": _labelled(
        "aifb",
        f"{_GATED}/data/aifb",
        graph="ba4191235456e09d8f12a2415f24273b8d7641ffee6001ca9340f02c04d77fea",
        train="4960629668c6548215871321e4b6daaee24191f38f41ccfbc4de62016d18c5a7",
        test="abe4a9e7c393164996d1fe7250d72ec1f1a7b350583f2dff5d880f60ec04b3b6",
    ),
    "mutag": _labelled(
        "mutag",
        f"{_EXPLAINABLE}/data/MUTAG",
        graph="9a4449b4815d4ec6ee571537390d84065e58b4268645aba80a0d4516bc23cf2a",
        train="d2fe71b68bb25735465128b4aed50d9b165fa5ab92aa2e221fad3d1cd87b7297",
        test="20e69309a037cbf0fb2b52be3eaa6c43888215cbc0b96e8f8bd9e2af55652a3f",
    ),
}


def names() -> list[str]:
    """Every name that can be used here."""
    return sorted({"demo", *RELEASES, *_local_folders()})


def locate(name: str) -> tuple[Path, Release] | None:
    """A named dataset's folder and how to read it, or None for an unknown name."""
    name = name.lower()
    if folder := _local_folders().get(name):
        return folder, Release({})
    if name in RELEASES:
        return _download(name, RELEASES[name]), RELEASES[name]
    if name in _LOCAL_ONLY:
        raise JaxkgError(
            f"jaxkg has no checksum for {name}, so it does not download it. Unpack "
            f"https://data.dgl.ai/dataset/{name}.tgz into $JAXKG_DATA/{name}."
        )
    return None


def _local_folders() -> dict[str, Path]:
    root = os.environ.get("JAXKG_DATA")
    entries = Path(root).expanduser().glob("*") if root else ()
    return {path.name.lower(): path for path in entries if path.is_dir()}


def _download(name: str, release: Release) -> Path:
    """The folder appears whole or not at all, so an interrupted download is redone."""
    import filelock
    import pooch

    folder = cache_folder() / "datasets" / name
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{folder}.lock"):
            if folder.is_dir():  # Another process was quicker.
                return folder
            with replacing(folder) as draft:
                for url, checksum in release.files.items():
                    file = pooch.retrieve(
                        url, f"sha256:{checksum}", Path(url).name, draft
                    )
                    if url.endswith((".tar.gz", ".tgz")):
                        _unpack(Path(file))
    except (OSError, ValueError) as error:  # pooch's ValueError is a wrong checksum.
        cause = str(error).split(" Deleted download")[0][:300]
        raise (TemporaryError if _is_outage(error) else JaxkgError)(
            f"Could not download {name}: {cause} Try again, or put its files in "
            f"$JAXKG_DATA/{name}."
        ) from error
    return folder


def _is_outage(error: BaseException) -> bool:
    from requests import RequestException

    error = error.__cause__ or error
    if not isinstance(error, RequestException):
        return False
    return error.response is None or error.response.status_code >= 429


def add_texts(folder: Path, release: Release) -> list[str]:
    """Downloads the names and descriptions that a downloaded dataset still lacks.

    The triples serve without them, so a failure is only a note, and is tried again.
    """
    for table in dict.fromkeys(texts.table for texts in release.texts):
        if (path := folder / f"{table}.tsv").exists():
            continue
        rows: dict[str, dict[str, str]] = {}
        try:
            for texts in (texts for texts in release.texts if texts.table == table):
                for label, details in _read_texts(texts):
                    rows.setdefault(label, {}).update(details)
            lines = [
                f"{label}\t{row.get('name', '')}\t{row.get('description', '')}\n"
                for label, row in rows.items()
            ]
            with replacing(path) as draft:
                draft.write_text("".join(["id\tname\tdescription\n", *lines]), "utf-8")
        except (OSError, ValueError) as error:
            return [f"Could not download the names of its {table}: {error!s:.200}"]
    return []


def _read_texts(texts: Texts) -> Iterator[tuple[str, dict[str, str]]]:
    import pooch

    with tempfile.TemporaryDirectory() as scratch:
        pooch.HTTPDownloader()(texts.url, file := Path(scratch, "texts"), None)
        lines = file.read_text("utf-8").strip().split("\n")
    if not all("\t" in line for line in lines if line):
        raise ValueError(f"{texts.url} is not a table of ids and texts.")
    for label, _, text in (line.partition("\t") for line in lines if line):
        text = re.sub(r"\\[nt]", " ", text).replace('\\"', '"')
        match = re.fullmatch(texts.pattern, " ".join(text.split()))
        yield label, match.groupdict("") if match else {}


def _unpack(archive: Path) -> None:
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                with archive.with_name(Path(member.name).name).open("wb") as file:
                    shutil.copyfileobj(content, file)
    archive.unlink()
