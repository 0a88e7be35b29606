"""Draws fits with matplotlib: the data, the line with its bands, and the residuals below."""

import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfit.atomic import replacing
from streamfit.batch import Floats
from streamfit.errors import FileError, UsageError
from streamfit.paths import local
from streamfit.terminal import printable

Extent = tuple[float, float]

_KINDS = (".png", ".svg", ".pdf")
_DATA, _LINE, _INK, _FAINT = "#2b6cb0", "#d9480f", "#22272e", "#5c6670"
_SHADES = ["#9cc3e6", "#4a8fd0", "#1f5596", "#0a2148"]
_DATE_FORMATS = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%S.%f"]
_DAY = 86_400


class Points(NamedTuple):
    x: Floats
    y: Floats
    x_error: Floats | None = None
    y_error: Floats | None = None


class Density(NamedTuple):
    counts: NDArray[np.int64]
    """Rows in each cell, by column and then from the bottom up."""
    across: Extent
    up: Extent


class Band(NamedTuple):
    label: str
    low: Floats
    high: Floats


class Line(NamedTuple):
    x: Floats
    y: Floats
    bands: Sequence[Band]
    """The widest first."""
    is_dense: bool = False
    """Whether it cycles so often that at full weight it would hide the data."""


class Panel(NamedTuple):
    """One fit. Times are Unix seconds."""

    title: str
    caption: str
    x_label: str
    y_label: str
    is_time: bool
    data: Points | Density
    residuals: Points | Density | None
    line: Line | None


def check_target(target: Any) -> None:
    """Refuses a picture that cannot be made, before any time goes into the data."""
    if isinstance(target, str | os.PathLike):
        target = local(target)
        if Path(target).suffix.lower() not in _KINDS:
            raise UsageError(f"a picture's name must end in .png, .svg or .pdf, which {target} does not")
        if not Path(target).parent.is_dir():
            raise FileError(f"cannot write {target}: there is no folder {Path(target).parent}")
    elif not hasattr(target, "get_subplotspec"):
        raise UsageError(f"a picture goes to a path or to matplotlib Axes, not to a {type(target).__name__}")


def draw(panels: Sequence[Panel], target: Any, heading: str | None = None) -> None:
    """Draws on Axes or into a file. With a `heading`, the panels are small multiples."""
    if not isinstance(target, str | os.PathLike):
        _draw_on_axes(panels, target, heading)
        return
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with (
        rc_context({"svg.fonttype": "none", "pdf.fonttype": 42, "text.usetex": False}),
        replacing(target) as file,
    ):
        figure = Figure((8.0, 5.6), dpi=150 if len(panels) <= 9 else 100, facecolor="white")
        if heading is None:
            figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08, hspace=0)
            top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
            _draw_panel(panels[0], top, bottom, is_small=False)
        else:
            _draw_sheet(panels, figure, heading)
        figure.savefig(file, format=Path(target).suffix[1:].lower())


def _draw_sheet(panels: Sequence[Panel], figure: Any, heading: str) -> None:
    """Laid out in inches, since matplotlib's own layout takes seconds for dozens of panels."""
    rows, columns = _arrangement(len(panels))
    width, height = max(3.6 * columns + 0.5, 7), 3.0 * rows + 1.1
    figure.set_size_inches(width, height)
    margins = {
        "left": 0.95 / width,
        "right": 1 - 0.3 / width,
        "top": 1 - 1.2 / height,
        "bottom": 0.95 / height,
    }
    tops = _draw_multiples(panels, figure, figure.add_gridspec(1, **margins)[0])
    title = _wrapped(heading, int(9 * width), 1)
    figure.text(0.2 / width, 1 - 0.35 / height, title, **_style(13, _INK, weight="bold"))
    _legend(figure, max(tops, key=lambda top: len(top.get_children())), loc="lower center", ncols=4)


def _draw_on_axes(panels: Sequence[Panel], axes: Any, heading: str | None) -> None:
    place = axes.get_subplotspec()
    if place is None:
        raise UsageError("the Axes for a picture must be a subplot, which leaves room for the residuals")
    if heading is None:
        grid = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.08)
        axes.set_subplotspec(grid[0])
        _draw_panel(panels[0], axes, axes.figure.add_subplot(grid[1], sharex=axes), is_small=False)
    else:
        axes.set_visible(False)
        _draw_multiples(panels, axes.figure, place)


def _arrangement(count: int) -> tuple[int, int]:
    columns = max(count, 1) if count <= 3 else math.ceil(math.sqrt(count))
    return max(math.ceil(count / columns), 1), columns


def _draw_multiples(panels: Sequence[Panel], figure: Any, place: Any) -> list[Any]:
    rows, columns = _arrangement(len(panels))
    grid = place.subgridspec(rows, columns, wspace=0.22, hspace=0.52)
    tops = []
    for i, panel in enumerate(panels):
        row, column = divmod(i, columns)
        pair = grid[row, column].subgridspec(2, 1, height_ratios=(3, 1), hspace=0.12)
        tops.append(figure.add_subplot(pair[0]))
        bottom = figure.add_subplot(pair[1], sharex=tops[-1])
        _draw_panel(panel, tops[-1], bottom, is_small=True)
        if column:
            tops[-1].set_ylabel("")
            bottom.set_ylabel("")
        if i + columns < len(panels):
            bottom.set_xlabel("")
    return tops


def _draw_panel(panel: Panel, top: Any, bottom: Any, is_small: bool) -> None:
    from matplotlib import dates

    epoch = float(dates.date2num(np.datetime64(0, "s")))  # type: ignore[no-untyped-call]
    place = (lambda x: np.asarray(x) / _DAY + epoch) if panel.is_time else np.asarray
    size = 8 if is_small else 10
    for axes in (top, bottom):
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#b6bec6")
        axes.tick_params(color="#b6bec6", labelcolor=_FAINT, labelsize=size - 1)
        axes.grid(color="#eceff2", linewidth=0.7)
        axes.set_axisbelow(True)
        axes.use_sticky_edges = False
        axes.margins(0.025, 0.06 if axes is top else 0.12)
        axes.ticklabel_format(scilimits=(-5, 7))
        for axis in (axes.xaxis, axes.yaxis):
            axis.get_offset_text().set(color=_FAINT, size=size - 1)
    top.tick_params(labelbottom=False)
    top.xaxis.get_offset_text().set_visible(False)
    top.locator_params(nbins=5 if is_small else 8)
    bottom.locator_params(axis="y", nbins=3)

    _draw_cloud(top, panel.data, place, is_small)
    if panel.line:
        # Bands can be far wider than the data, which is what the picture is for.
        top.autoscale_view()
        low, high = top.get_ylim()
        x = place(panel.line.x)
        for band, alpha in zip(panel.line.bands[::-1], (0.28, 0.1), strict=False):
            top.fill_between(x, band.low, band.high, color=_LINE, alpha=alpha, linewidth=0, label=band.label)
        width, alpha = (0.3, 0.4) if panel.line.is_dense else (1.2 if is_small else 1.6, 1)
        top.plot(x, panel.line.y, color=_LINE, linewidth=width, alpha=alpha, label="fit", zorder=4)
        top.autoscale_view()
        reach = (high - low) / 3
        top.set_ylim(max(top.get_ylim()[0], low - reach), min(top.get_ylim()[1], high + reach))
    if panel.residuals:
        _draw_cloud(bottom, panel.residuals, place, is_small)
        bottom.axhline(0, color=_LINE, linewidth=1, zorder=4)
    else:
        bottom.set_yticks([])
    if panel.is_time:
        ticks: Any = dates.AutoDateLocator("UTC", 2 if is_small else 4, 5 if is_small else 9)  # type: ignore
        bottom.xaxis.set_major_locator(ticks)
        bottom.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks, "UTC", _DATE_FORMATS))  # type: ignore

    width = int(top.bbox.width / top.figure.dpi * 11)
    caption = _wrapped(panel.caption, width * 7 // 4 if is_small else width * 4 // 3, 2)
    above = 14 if _has_offset(top) else 5
    top.annotate(caption, (0, 1), (0, above), "axes fraction", "offset points", **_style(size - 1, _FAINT))
    pad = above + 3 + 1.2 * size * (caption.count("\n") + 1)
    title = _wrapped(panel.title, width, 1 if is_small else 3)
    top.set_title(title, loc="left", y=1, pad=pad, **_style(size + 2, _INK, weight="bold"))
    top.set_ylabel(_wrapped(panel.y_label, 24 if is_small else 44, 2), **_style(size, _INK))
    bottom.set_ylabel("residual", **_style(size, _INK))
    bottom.set_xlabel(_wrapped(panel.x_label, width, 2), **_style(size, _INK))
    if panel.line and not is_small:
        _legend(top, top, loc=_emptiest_corner(panel))


def _has_offset(axes: Any) -> bool:
    """Whether a factor such as 1e9 stands above the y axis."""
    formatter = axes.yaxis.get_major_formatter()
    formatter.set_locs(axes.get_yticks())
    return bool(formatter.get_offset())


def _draw_cloud(axes: Any, cloud: Points | Density, place: Any, is_small: bool) -> None:
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    dots = {"color": _DATA, "linestyle": "none", "marker": "o", "markeredgewidth": 0, "zorder": 3}
    if isinstance(cloud, Points):
        crowd = max(len(cloud.x), 30) / 30
        size, alpha = max(5.5 * crowd**-0.2, 2.4) * (0.75 if is_small else 1), max(crowd**-0.12, 0.6)
        axes.plot(place(cloud.x), cloud.y, markersize=size, alpha=alpha, label="data", **dots)
        if cloud.x_error is not None and cloud.y_error is not None:
            bars = {"color": _DATA, "linewidth": 0.8, "alpha": 0.6}
            axes.hlines(cloud.y, place(cloud.x - cloud.x_error), place(cloud.x + cloud.x_error), **bars)
            axes.vlines(place(cloud.x), cloud.y - cloud.y_error, cloud.y + cloud.y_error, **bars)
        return
    axes.imshow(
        np.ma.masked_equal(cloud.counts.T, 0),
        LinearSegmentedColormap.from_list("rows", _SHADES),
        LogNorm(1, max(cloud.counts.max(), 10)),
        extent=(*place(cloud.across), *cloud.up),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        zorder=2,
    )
    # A cell is about a pixel, so those that stand alone are drawn as dots.
    columns, rows = _lone_cells(cloud.counts)
    x = np.interp(columns + 0.5, (0, cloud.counts.shape[0]), cloud.across)
    y = np.interp(rows + 0.5, (0, cloud.counts.shape[1]), cloud.up)
    axes.plot(place(x), y, markersize=2.8 if is_small else 3.6, label="data (darker: more rows)", **dots)


def _lone_cells(counts: NDArray[np.int64]) -> tuple[NDArray[np.intp], ...]:
    filled = np.pad(counts > 0, 4).astype(np.uint8)
    for axis in (0, 1):
        filled = np.lib.stride_tricks.sliding_window_view(filled, 9, axis).sum(-1, dtype=np.uint8)
    return np.nonzero((counts > 0) & (filled <= 3))


def _emptiest_corner(panel: Panel) -> str:
    """matplotlib's own choice does not see a density."""
    if isinstance(panel.data, Points):
        return "best"
    filled = panel.data.counts > 0
    across, up = (size // 3 for size in filled.shape)
    corners = {
        "upper left": filled[:across, -up:],
        "upper right": filled[-across:, -up:],
        "lower right": filled[-across:, :up],
        "lower left": filled[:across, :up],
    }
    return min(corners, key=lambda corner: int(corners[corner].sum()))


def _legend(owner: Any, axes: Any, **placement: Any) -> None:
    handles, labels = axes.get_legend_handles_labels()
    order = sorted(range(len(labels)), key=lambda i: labels[i][0].isdigit())
    style = {"fontsize": 8.5, "labelcolor": _FAINT, "edgecolor": "#d9dee3", "framealpha": 0.85}
    owner.legend([handles[i] for i in order], [labels[i] for i in order], **style, **placement)


def _wrapped(text: str, width: int, lines: int) -> str:
    wrapped = textwrap.wrap(printable(text), max(width, 10))
    return "\n".join(wrapped[:lines]) + "…" * (len(wrapped) > lines)


def _style(size: float, colour: str, **more: str) -> dict[str, Any]:
    """Names are the user's text, so neither mathtext nor TeX may read them."""
    return {"fontsize": size, "color": colour, "parse_math": False, "usetex": False, **more}
