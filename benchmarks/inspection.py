"""Measures `inspect` on a large graph with skewed degrees, against only reading it.

    python benchmarks/inspection.py [--triples=10000000] [--entities=1000000]

Entities and relations follow Zipf's law, so the largest hubs have hundreds of
thousands of facts, and there are far too many walks to list. Each job runs in a
fresh process.
"""

import time
from pathlib import Path

from absl import app
from reading import compare, load

import jaxkg


def inspect(path: Path) -> None:
    found = jaxkg.inspect(path)
    print(f"{found['triples']:,} distinct triples, {found['entities']:,} entities")
    print(f"The largest degree is {found['degrees']['max']:,}")
    for row in found["symmetric_structures"]:
        error = row["standard_error"] / row["count"]
        print(f"{row['hops']}-hop structures: {row['count']:.3g} ± {error:.1%}")
    print(f"{time.process_time():.0f} s of CPU time", flush=True)


def main(argv: list[str]) -> None:
    compare({"reading": load, "inspect": inspect}, zipf=True)


if __name__ == "__main__":
    app.run(main)
