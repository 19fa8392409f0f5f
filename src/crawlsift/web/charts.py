"""Charts as SVG with no script and no style of their own: the page's stylesheet colours them."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

from crawlsift.minhash import banding
from crawlsift.settings import Settings
from crawlsift.web.formats import compact, count, duration, interval, size, told_apart
from crawlsift.web.snapshot import OUTCOMES, STAGES, Row

_NARROW, _WIDE = 560, 1170
_CHARACTER_WIDTH = 8.5
_NAME_CHARACTERS = 18
_WINNERS = 4
_COMMON: Row = dict(
    width=_NARROW,
    height=250,
    margin=6,
    margin_right=20,
    spacing=12,
    css=(),
    js=(),
    style=Style(label_font_size=12, major_label_font_size=12, title_font_size=12),
    show_legend=False,
    truncate_label=-1,
    disable_xml_declaration=True,
)


def decisions(crawls: Sequence[Row]) -> Markup:
    series = {
        decision: [
            (row[decision], f"{row['crawl']}\n{label}: {count(row[decision])}") for row in crawls
        ]
        for decision, label in OUTCOMES.items()
    }
    return _stacked("The decision of each crawl's documents", crawls, series, compact)


def times(crawls: Sequence[Row]) -> Markup:
    def bar(row: Row, stage: str) -> tuple[float, str]:
        return row["seconds"][stage], f"{row['crawl']}\n{stage}: {duration(row['seconds'][stage])}"

    series = {stage: [bar(row, stage) for row in crawls] for stage in STAGES}
    return _stacked("Time by stage for each crawl", crawls, series, "{:,g} s".format, least=0.001)


def losses(crawls: Sequence[Row], pairs: Sequence[Row], in_bytes: bool) -> tuple[Markup, Row]:
    """With its legend. The crawls that take most from others have a colour each."""
    taken: Counter[str] = Counter()
    for pair in pairs:
        taken[pair["kept_crawl"]] += pair["size"] * (pair["kept_crawl"] != pair["crawl"])
    winners = {name: f"winner{n}" for n, (name, _) in enumerate((+taken).most_common(_WINNERS))}
    short = told_apart((row["crawl"] for row in crawls), _NAME_CHARACTERS)
    legend = {series: f"To {short[name]}" for name, series in winners.items()}
    legend |= {"others": "To other crawls"} if len(+taken) > _WINNERS else {}
    legend["itself"] = "Within the crawl"
    lost: Counter[tuple[str, str]] = Counter()
    for pair in pairs:
        is_own = pair["crawl"] == pair["kept_crawl"]
        to = "itself" if is_own else winners.get(pair["kept_crawl"], "others")
        lost[pair["crawl"], to] += pair["size"]
    spell: Callable[[Any], str] = size if in_bytes else count

    def bar(name: str, to: str) -> tuple[float, str]:
        return lost[name, to], f"{name}\n{legend[to]}: {spell(lost[name, to])}"

    series = {to: [bar(row["crawl"], to) for row in crawls] for to in legend}
    title = "What each crawl lost, by the crawl that holds the witness"
    return _stacked(title, crawls, series, size if in_bytes else compact), legend


def growth(novelty: Sequence[Row], wide: bool) -> Markup:
    def tip(row: Row) -> str:
        new = f"{count(row['new_size'])} ({interval(row['low'], row['high'])})"
        union = interval(row["running_low"], row["running_high"])
        return f"{row['crawl']}\nNew: {new}\nRunning union: {count(row['running_union'])} ({union})"

    series = {
        "seen": [(max(row["running_union"] - row["new_size"], 0), tip(row)) for row in novelty],
        "new": [(row["new_size"], tip(row)) for row in novelty],
    }
    return _stacked(
        "The running union, and what each crawl adds", novelty, series, compact, wide=wide
    )


def similarities(bins: Mapping[int, int], threshold: float) -> Markup:
    """`bins` has the number of drops for each hundredth of similarity."""
    first = max(min(*bins, round(threshold * 100) - 1, 90) // 5 * 5, 0)
    step = 5 if first >= 60 else 10
    ticks = _ticks(max(bins.values()))
    chart = pygal.Histogram(**_COMMON, range=(0, ticks[-1]), xrange=(first / 100, 1))
    chart.x_labels = _labelled([n / 100 for n in range(100, first - 1, -step)], "{:.2f}".format)
    chart.y_labels = _labelled(ticks, compact)
    bars = [
        {
            "value": (drops, (n + 0.06) / 100, (n + 0.94) / 100),
            "tooltip": f"{n / 100:.2f} to {(n + 1) / 100:.2f}: {count(drops)} dropped",
        }
        for n, drops in bins.items()
    ]
    chart.add("near", bars)
    chart.add("threshold", [(ticks[-1], threshold - (100 - first) / 40_000, threshold)])
    return _svg(chart, "Near duplicates by their similarity to the witness", ["near", "threshold"])


def curve(settings: Settings) -> Markup:
    """The chance of sharing a band, with a dot at the threshold."""
    bands, rows = settings.banding

    def point(jaccard: float) -> tuple[float, float]:
        return jaccard, banding.probability(jaccard, bands, rows)

    chart = pygal.XY(**_COMMON, range=(0, 1), xrange=(0, 1), dots_size=4.5)
    chart.x_labels = _labelled([n / 5 for n in range(6)], "{:.1f}".format)
    chart.y_labels = _labelled([n / 4 for n in range(5)], "{:.0%}".format)
    points = [point(n / 200) for n in range(201)]
    chart.add("area", points, show_dots=False, fill=True)
    chart.add("curve", points, show_dots=False)
    chart.add("threshold", [(settings.threshold, 0), (settings.threshold, 1)], show_dots=False)
    at, chance = point(settings.threshold)
    tooltip = f"A pair at {at:.3g} is found {banding.percent(chance)} of the time"
    chart.add("point", [{"value": (at, chance), "tooltip": tooltip}], stroke=False)
    names = ["area", "curve", "threshold", "point"]
    return _svg(chart, "The chance that a pair is compared, by its similarity", names)


def _stacked(
    title: str,
    crawls: Sequence[Row],
    series: Mapping[str, Sequence[tuple[float, str]]],
    spell: Callable[[float], str],
    *,
    least: float = 1,
    wide: bool = False,
) -> Markup:
    stacks = zip(*series.values(), strict=True)
    ticks = _ticks(max(sum(value for value, _ in stack) for stack in stacks), least)
    width = _WIDE if wide else _NARROW
    chart = pygal.StackedBar(**_COMMON | {"width": width}, range=(0, ticks[-1]))
    chart.y_labels = _labelled(ticks, spell)
    names = list(told_apart((row["crawl"] for row in crawls), _NAME_CHARACTERS).values())
    every = math.ceil(len(names) * (max(map(len, names)) + 2) * _CHARACTER_WIDTH / width)
    labels = [name if at % every == every // 2 else "" for at, name in enumerate(names)]
    padding = [None] * (len(names) < 3)  # or a lone bar would fill the chart
    chart.x_labels = [""] * len(padding) + labels + [""] * len(padding)
    for name, bars in series.items():
        values = [{"value": value, "tooltip": tip} if value else None for value, tip in bars]
        chart.add(name, [*padding, *values, *padding])
    return _svg(chart, title, list(series))


def _ticks(highest: float, least: float = 1) -> list[float]:
    """Round steps of at least `least`, from 0 to just past the highest value."""
    rough = max(highest / 5, least)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [n * step for n in range(max(math.ceil(highest / step), 1) + 1)]


def _labelled(values: Sequence[float], spell: Callable[[float], str]) -> list[Row]:
    return [{"value": value, "label": spell(value)} for value in sorted(values)]


def _svg(chart: Any, title: str, series: Sequence[str]) -> Markup:
    def tidy(root: Any) -> Any:
        for parent in list(root.iter()):
            is_frame = parent is root or parent.get("class") == "guides"
            for child in list(parent):
                classes = (child.get("class") or "").split()
                # What only pygal's own script reads, and its comments.
                unused = child.tag in ("defs", "desc") or not isinstance(child.tag, str)
                if unused or "tooltip-overlay" in classes or (is_frame and child.tag == "title"):
                    parent.remove(child)
                elif "series" in classes:
                    child.set("class", f"series {series[int(classes[1].removeprefix('serie-'))]}")
        # A narrow chart has larger type, and room for only every other label.
        axes = (each for each in root.iter() if each.get("class", "").startswith("axis x"))
        for label in [text for axis in axes for text in axis.iter("text") if text.text][1::2]:
            label.set("class", "minor")
        del root.attrib["id"]
        kind = "chart" + " broad" * (chart.width == _WIDE)
        root.attrib.update({"class": kind, "role": "img", "aria-label": title})
        return root

    chart.add_xml_filter(tidy)
    return Markup(chart.render())  # the XML serializer has escaped every label
