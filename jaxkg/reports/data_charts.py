"""Charts of what `inspect` finds, for one graph or several side by side."""

from collections.abc import Iterable, Mapping

from jaxkg.reports import plots
from jaxkg.reports.inspection_tables import Inspection


def degree_charts(found: Inspection) -> list[plots.Chart]:
    entities, by_split = found["degrees"]["bands"], found["triple_degrees"]
    shares = {
        split: {
            band: 100 * count / sum(bands.values()) for band, count in bands.items()
        }
        for split, bands in by_split.items()
    }
    return [
        plots.columns("Entities by degree", "Facts", list(entities), {"": entities}),
        plots.columns(
            "Triples by degree, % of each split",
            "Training facts of the head and the tail, averaged",
            ordered_bands(band for bands in by_split.values() for band in bands),
            shares,
        ),
    ]


def structure_charts(graphs: Mapping[str, Inspection]) -> list[plots.Chart]:
    def series(measure: str, scale: int = 1) -> plots.Series:
        return {
            name: {
                f"{row['hops']}-hop": scale * float(row[measure])
                for row in found["symmetric_structures"]
            }
            for name, found in graphs.items()
        }

    counts, shares = series("count"), series("share", 100)
    hops = list(next(iter(counts.values())))
    spread = all(count > 0 for own in counts.values() for count in own.values())
    return [
        plots.columns("Symmetric structures", "", hops, counts, log=spread),
        plots.columns("Symmetric structures, % of walks", "", hops, shares),
    ]


def ordered_bands(bands: Iterable[str]) -> list[str]:
    return sorted(set(bands), key=lambda band: int(band.partition("-")[0]))
