"""The bootstrap over images: how much a figure owes to the choice of test images."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastmap.analysis.outcomes import check_result, image_count, images_of
from fastmap.analysis.resampling import Resampler, crowding_flags, frequency_flags
from fastmap.arguments import check_output_size
from fastmap.errors import InputError, shown
from fastmap.figures import Figure, headline
from fastmap.result import JSON_VERSION, Result, json_ready
from fastmap.tables import Array
from fastmap.text import Row, format_table
from fastmap.threads import even_ranges, run_tasks


class Estimate(NamedTuple):
    """A measured value and its confidence interval, which is NaN if it rests on too few images."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Settings:
    resamples: int
    seed: int
    confidence: float

    def __post_init__(self) -> None:
        for name, lowest in (("resamples", 1), ("seed", 0)):
            if not isinstance(value := getattr(self, name), Integral) or value < lowest:
                raise InputError(
                    f"{name} must be a whole number from {lowest} up, not {shown(value)}"
                )
            object.__setattr__(self, name, int(value))
        if not isinstance(self.confidence, Real) or not 0 < float(self.confidence) < 1:
            raise InputError(f"confidence must lie between 0 and 1, not {shown(self.confidence)}")
        object.__setattr__(self, "confidence", float(self.confidence))

    def __str__(self) -> str:
        return (
            f"{self.confidence * 100:g}% intervals from {self.resamples:,} resamples "
            f"of the images, seed {self.seed}"
        )


def image_weights(images: int, seed: int, resample: int) -> Array:
    """How often one resample draws each image. Its own stream makes it independent of threads."""
    drawn = np.random.default_rng([seed, resample]).integers(max(images, 1), size=images)
    return np.bincount(drawn, minlength=images)


def chosen_figures(result: Result, names: Iterable[str] | None) -> dict[str, Figure]:
    """The headline, which is always first, and the named figures; by default all."""
    wanted = list(result.figures if names is None else [names] if isinstance(names, str) else names)
    for name in wanted:
        if name not in result.figures:
            raise InputError(f"figures holds {shown(name)}; use {', '.join(result.figures)}")
    return {name: result.figures[name] for name in (next(iter(result.figures)), *wanted)}


def enough_images(
    result: Result, figures: Iterable[Figure], confidence: float
) -> tuple[Array, Array]:
    """Flags for the figures and the classes whose objects lie in enough images for an interval.

    Resamples of one image are all alike, which would claim certainty. Even n images that all favour
    one detector do so by chance with probability 2 ** (1 - n), and that must be small enough.
    """
    table, counted = result.curves.table, result.curves.lanes.counted
    objects, images = table.objects, images_of(table.objects.starts)
    fewest, classes = 1 - math.log2(1 - confidence), max(table.category_count, 1)

    def image_count_of(figure: Figure) -> int:
        chosen = counted[figure.area][objects.bands]
        if figure.frequency is not None:
            chosen &= frequency_flags(result.legend, figure)[objects.categories]
        if figure.crowd_index is not None:
            chosen &= crowding_flags(result.legend, figure, len(table.starts) - 1)[images]
        return int(np.count_nonzero(np.bincount(images[chosen])))

    cells = images.astype(np.int64) * classes + objects.categories
    cells = np.sort(cells[counted[headline(result.protocol).area][objects.bands]])
    distinct = cells[np.diff(cells, prepend=-1) > 0]
    by_class = np.bincount(distinct % classes, minlength=table.category_count)
    return np.array(list(map(image_count_of, figures))) >= fewest, by_class >= fewest


def resample(
    results: Sequence[Result], figures: dict[str, Figure], settings: Settings
) -> list[tuple[Array, Array]]:
    """Each result's figures and classes' AP, by resample. All results get the same images."""
    images, threads = image_count(results[0]), results[0].curves.threads
    widths = [(len(figures), result.curves.table.category_count) for result in results]
    check_output_size(settings.resamples * sum(map(sum, widths)), "the resamples")
    samples = [
        (np.empty((settings.resamples, first)), np.empty((settings.resamples, second)))
        for first, second in widths
    ]
    resamplers = run_tasks(lambda result: Resampler(result, figures), results, threads)

    def fill(batch: tuple[int, int]) -> None:
        rows = [image_weights(images, settings.seed, number) for number in range(*batch)]
        weights = np.array(rows, np.int32)
        for resampler, (means, by_class) in zip(resamplers, samples, strict=True):
            means[slice(*batch)], by_class[slice(*batch)] = resampler.evaluate(weights)

    batches = even_ranges(settings.resamples, min(resampler.batch for resampler in resamplers))
    run_tasks(fill, batches, threads, "Resampling")
    return samples


def estimates(
    values: dict[str, float], samples: Array, usable: Array, confidence: float, paired: bool = False
) -> dict[str, Estimate]:
    """For each column, the percentile interval, moved so that its median is the measured value.

    Resamples hold fewer distinct images, and AP is higher on smaller sets. With rare classes the
    plain percentile interval thus lies above the value that it is meant to surround.

    For `paired` differences it holds the plain interval too. A change in one image is absent from a
    third of the resamples, so that interval ends at 0, and any move could make it significant.
    """
    measured, defined = np.array(list(values.values()), float), (~np.isnan(samples)).sum(axis=0)
    # Linear interpolation, as np.nanquantile does it column by column. NaN sorts last.
    shares = np.array([[1 - confidence], [1], [1 + confidence]]) / 2
    places, ordered = shares * np.maximum(defined - 1, 0), np.sort(samples, axis=0)
    below, above = (
        np.take_along_axis(ordered, rounded(places).astype(np.intp), 0)
        for rounded in (np.floor, np.ceil)
    )
    low, middle, high = below + (above - below) * (places % 1)
    # Fewer resamples cannot show how far the tails reach.
    measured[~usable | (defined < max(2, round(1 / (1 - confidence))))] = np.nan
    move = measured - middle
    moves = (np.minimum(move, 0), np.maximum(move, 0)) if paired else (move, move)
    ends = np.clip(np.stack([low, high]) + moves, -1 if paired else 0, 1).tolist()
    return dict(zip(values, map(Estimate, values.values(), *ends), strict=True))


def class_aps(result: Result) -> dict[str, float]:
    return {name: next(iter(row.values()), math.nan) for name, row in result.per_class.items()}


@dataclass(frozen=True)
class Bootstrap:
    settings: Settings
    summary: dict[str, Estimate]
    per_class: dict[str, Estimate] = field(repr=False)  # Each class's AP.
    samples: dict[str, Array] = field(repr=False, compare=False)  # Each figure, by resample.

    @property
    def map(self) -> Estimate:
        return next(iter(self.summary.values()))

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types, with None where a figure is undefined."""
        return json_ready(
            {
                "version": JSON_VERSION,
                **vars(self.settings),
                "map": self.map._asdict(),
                "summary": {name: row._asdict() for name, row in self.summary.items()},
                "per_class": {name: row._asdict() for name, row in self.per_class.items()},
            }
        )

    def __str__(self) -> str:
        rows: list[Row] = [(name, *estimate) for name, estimate in self.summary.items()]
        return f"{self.settings}\n\n{format_table([('figure', *Estimate._fields), *rows])}"


def bootstrap(
    result: Result,
    resamples: int = 1000,
    *,
    seed: int = 0,
    confidence: float = 0.95,
    figures: Iterable[str] | None = None,
) -> Bootstrap:
    """Confidence intervals, from drawing as many images as there are, with replacement.

    Args:
        figures: Names in `result.summary`; by default all. Fewer take less time.
    """
    check_result(result)
    settings, chosen = Settings(resamples, seed, confidence), chosen_figures(result, figures)
    [(means, by_class)] = resample([result], chosen, settings)
    usable, usable_classes = enough_images(result, chosen.values(), settings.confidence)
    values = {name: result.summary[name] for name in chosen}
    return Bootstrap(
        settings,
        estimates(values, means, usable, settings.confidence),
        estimates(class_aps(result), by_class, usable_classes, settings.confidence),
        dict(zip(chosen, means.T, strict=True)),
    )
