"""Render a self-contained HTML inspection report, with images, for a reader who does not use Scanmend."""

import base64
from collections.abc import Iterable, Sequence
from datetime import date
from html import escape

import cv2
import numpy as np

import scanmend
from scanmend.app.tasks.poses import deviation
from scanmend.app.tasks.poses.deviation import PartDeviation, Verdict, merge_distances
from scanmend.app.tasks.poses.deviation_table import PART_COLUMNS, format_part_row, format_verdict_counts
from scanmend.app.visualization.distance_colormap import DISTANCE_COLORMAP, map_distances_to_colours
from scanmend.app.visualization.overlays import draw_image
from scanmend.app.workflows.inspect_scans import ScanInspection

_MAX_IMAGE_SIZE_PX = 1280
_THUMBNAIL_SIZE_PX = 160
_JPEG_QUALITY = 90
_FIGURE_ASPECT_RATIO = 4 / 3
_VERDICT_COLOURS = {Verdict.PASS: "#00805c", Verdict.FAIL: "#d42a12", Verdict.INSUFFICIENT: "#8a6d00"}
_MEASUREMENT_COLOUR = "#0b6bcb"
_POSE_SOURCES = {"predicted": "located automatically", "approved": "located with approved poses"}
_STYLE = """body{font:14px/1.45 system-ui,sans-serif;margin:2em auto;max-width:1100px;padding:0 1em;color:#1d2129}
h1{margin-bottom:0}h2{margin-top:1.8em;padding-top:.6em;border-top:2px solid #1d2129;overflow-wrap:anywhere}
table{border-collapse:collapse;width:100%;margin:1em 0}
td,th{padding:.3em .6em;text-align:left;border-bottom:1px solid #dde}
tr,figure{break-inside:avoid}h2,h3{break-after:avoid}td svg{width:88px}
figure{display:inline-block;vertical-align:top;width:49%;margin:0 1% .5em 0}svg{width:100%;display:block}
figcaption,.note{color:#5a6270;font-size:13px}.scale{width:100%;height:10px;display:block;margin-top:4px}
.ticks{display:flex;justify-content:space-between}"""
_METHOD = (
    "Each part's CAD model is aligned to the scan; a part that could not be located is not listed. "
    "A point's distance is measured to the surface of the model that "
    "faces the scanner, and is positive outside the model. A part's deviation is its largest distance after a "
    f"{deviation.FILTER_SIZE} × {deviation.FILTER_SIZE} pixel median filter, which suppresses single noisy points. "
    f"Points within {deviation.EDGE_MARGIN_PIXELS} pixels of an edge are not measured, nor are hidden surfaces. "
    "“Material missing” means that the scanner sees through the model. "
    f"A part passes if its deviation is within the tolerance, at least {deviation.MIN_COVERAGE:.0%} of its facing "
    f"surface is measured, and it has at least {deviation.MIN_POINT_COUNT} points. All values include the errors of "
    "the scanner and of the alignment. Coordinates are in the scanner's frame: X right, Y down, Z away."
)

type Window = tuple[slice, slice]


class InspectionReport:
    """Accumulates the section of each scan, so that a batch retains no scan in memory."""

    def __init__(self, title: str, tolerance_mm: float) -> None:
        self._title = title
        self._tolerance_mm = tolerance_mm
        self._verdicts: list[tuple[str, list[Verdict]]] = []
        self._sections: list[str] = []

    def add_scan(self, inspection: ScanInspection) -> None:
        """Render the section of `inspection`."""
        verdicts = [part.classify(self._tolerance_mm / 1000) for part in inspection.parts]
        self._verdicts.append((inspection.name, verdicts))
        image = draw_image(inspection.scan)[..., :3]
        self._sections.append(f"<h2>{escape(inspection.name)}</h2>")
        if inspection.pose_status:
            source = _POSE_SOURCES.get(inspection.pose_status, "located with poses that are not yet approved")
            summary = f"<b>{format_verdict_counts(verdicts)}.</b> They were {source}."
            self._sections.append(f"<p>{summary if verdicts else 'No part was located.'}</p>")
        if inspection.parts:
            self._sections += self._render_parts(image, inspection.parts, verdicts)
        if inspection.measurements:
            self._sections += _render_measurements(image, inspection)

    def to_html(self, failed_scan_count: int = 0) -> bytes:
        """Return the UTF-8 report. It references no other file and contains no script."""
        title = escape(self._title)
        all_verdicts = [verdict for _, verdicts in self._verdicts for verdict in verdicts]
        lines = [
            f"<!doctype html><html lang=en><meta charset=utf-8><title>{title}</title><style>{_STYLE}</style>",
            f"<h1>{title}</h1><p class=note>{date.today().isoformat()} · Scanmend {scanmend.__version__}</p>",
        ]
        if all_verdicts:
            lines.append(f"<p><b>{format_verdict_counts(all_verdicts)}.</b> Tolerance ±{self._tolerance_mm:g} mm.</p>")
        if failed_scan_count:  # the error messages contain local paths
            lines.append(f"<p><b>Scans that could not be inspected, and are not included: {failed_scan_count}.</b></p>")
        if len(self._verdicts) > 1:
            rows = ([escape(name), format_verdict_counts(verdicts)] for name, verdicts in self._verdicts)
            lines.append(_render_table(("Scan", "Result"), rows))
        lines += self._sections
        if all_verdicts:
            lines.append(f"<h2>Method</h2><p class=note>{_METHOD}</p>")
        return "\n".join([*lines, "</html>\n"]).encode(errors="replace")

    def _render_parts(self, image: np.ndarray, parts: list[PartDeviation], verdicts: list[Verdict]) -> list[str]:
        tolerance_mm = self._tolerance_mm
        grey_image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) // 2 + 96, cv2.COLOR_GRAY2RGB)

        def draw_deviation(selected_parts: list[PartDeviation], window: Window) -> np.ndarray:
            distances_mm = 1000 * merge_distances(image.shape[:2], selected_parts, fill_missing=True)[window]
            colours = map_distances_to_colours(distances_mm, tolerance_mm)
            return np.where(colours[..., 3:] > 0, colours[..., :3], grey_image[window])

        window = _enclose_windows([part.window for part in parts], image.shape, _FIGURE_ASPECT_RATIO)
        size = max(image[window].shape)
        contours, labels, rows = [], [], []
        for part, verdict in zip(parts, verdicts, strict=True):
            colour = _VERDICT_COLOURS[verdict]
            cells = [escape(cell) for cell in format_part_row(part, tolerance_mm)]
            cells[2] = f'<b style="color:{colour}">{cells[2]}</b>'
            thumbnail = ""
            if polylines := _trace_contours(part):
                contours += [_render_polyline(polyline, colour, size) for polyline in polylines]
                labels.append(_render_label(str(part.pose.id), max(polylines, key=len).mean(axis=0), colour, size))
                part_window = _enclose_windows([part.window], image.shape, 1)
                part_image = draw_deviation([part], part_window)
                marker = _render_ring(part.deviation_pixel, max(part_image.shape)) if part.deviation_pixel else ""
                thumbnail = _render_svg(part_image, part_window, [marker], _THUMBNAIL_SIZE_PX)
            rows.append([*cells, thumbnail])
        scale_uri = _encode_data_uri(DISTANCE_COLORMAP[None, :, :3].repeat(8, axis=0), len(DISTANCE_COLORMAP))
        ticks = "".join(f"<span>{multiple * tolerance_mm:g}</span>" for multiple in (-2, -1, 0, 1, 2))
        legend = f'<img class=scale alt="Colour scale" src="{scale_uri}"><div class=ticks>{ticks}</div>'
        caption = "Parts by id: green passes, red fails, and ochre has insufficient data"
        return [
            _render_figure(image[window], window, contours + labels, caption)
            + _render_figure(draw_deviation(parts, window), window, [], f"{legend}Distance from CAD, in millimetres"),
            _render_table((*PART_COLUMNS, "Largest at"), rows),
        ]


def _render_measurements(image: np.ndarray, inspection: ScanInspection) -> list[str]:
    polylines = [polyline for result in inspection.measurements.values() for polyline in result.polylines]
    vertices = np.concatenate(polylines or [np.zeros((1, 2))]).astype(int)
    (left, top), (right, bottom) = vertices.min(axis=0), vertices.max(axis=0)
    window = _enclose_windows([np.s_[top:bottom, left:right]], image.shape, _FIGURE_ASPECT_RATIO, max(image.shape) // 8)
    size = max(image[window].shape)
    elements, rows = [_render_polyline(polyline, _MEASUREMENT_COLOUR, size) for polyline in polylines], []
    for index, (name, result) in enumerate(inspection.measurements.items(), 1):
        if result.polylines:
            anchor = result.top_vertex - (0, size / 40)
            elements.append(_render_label(f"M{index}", anchor, _MEASUREMENT_COLOUR, size))
        summary = f"<b>{escape(result.summary)}</b>" if result.kind else "could not be evaluated"
        rows.append([f"M{index}", escape(name), result.kind or "", summary, "<br>".join(map(escape, result.details))])
    return [
        "<h3>Measurements</h3>",
        _render_figure(image[window], window, elements, "Measured features") if polylines else "",
        _render_table(("Id", "Name", "Kind", "Value", "Details"), rows),
    ]


def _trace_contours(part: PartDeviation) -> list[np.ndarray]:
    """Return the closed N x 2 contours of the visible mask of `part`, in the scan's pixel coordinates."""
    if not part.mask.any():
        return []
    offset = int(part.window[1].start), int(part.window[0].start)
    contours = cv2.findContours(part.mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=offset)[0]
    return [np.vstack([contour[::2, 0], contour[0]]) for contour in contours]


def _enclose_windows(windows: list[Window], shape: tuple[int, ...], aspect_ratio: float, margin: int = 8) -> Window:
    """Return a window of about `aspect_ratio` around `windows` and a `margin` in pixels, within an image of `shape`."""
    starts = np.array([(rows.start, columns.start) for rows, columns in windows]).min(axis=0)
    stops = np.array([(rows.stop, columns.stop) for rows, columns in windows]).max(axis=0)
    height, width = stops - starts + 2 * margin
    sizes = np.minimum((max(height, width / aspect_ratio), max(width, height * aspect_ratio)), shape[:2]).astype(int)
    top, left = ((starts + stops - sizes) // 2).clip(0, shape[:2] - sizes).tolist()
    return np.s_[top : top + sizes[0], left : left + sizes[1]]


def _render_table(titles: Sequence[str], html_rows: Iterable[Sequence[str]]) -> str:
    rows = ("".join(f"<td>{cell}" for cell in row) for row in html_rows)
    return "<table><tr>" + "\n<tr>".join(["".join(f"<th>{title}" for title in titles), *rows]) + "</table>"


def _render_figure(image: np.ndarray, window: Window, svg_elements: list[str], html_caption: str) -> str:
    svg = _render_svg(image, window, svg_elements, min(2 * max(image.shape), _MAX_IMAGE_SIZE_PX))
    return f"<figure>{svg}<figcaption>{html_caption}</figcaption></figure>"


def _render_svg(image: np.ndarray, window: Window, svg_elements: list[str], longest_edge_px: int) -> str:
    """Return the RGB `image`, which is `window` of a scan, under `svg_elements` in the scan's pixel coordinates."""
    x, y, (height, width) = window[1].start - 0.5, window[0].start - 0.5, image.shape[:2]
    return (
        f'<svg viewBox="{x} {y} {width} {height}"><image x="{x}" y="{y}" width="{width}" height="{height}" '
        f'href="{_encode_data_uri(image, longest_edge_px)}"/>{"".join(svg_elements)}</svg>'
    )


def _render_ring(pixel: tuple[int, int], image_size: int) -> str:
    return (
        f'<circle cx="{pixel[0]}" cy="{pixel[1]}" r="{image_size / 12:.1f}" fill="none" stroke="black" '
        f'stroke-width="{image_size / 70:.2f}"/>'
    )


def _render_polyline(vertices: np.ndarray, colour: str, image_size: int) -> str:
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in vertices.tolist())
    width = image_size / 300
    return "".join(
        f'<polyline points="{points}" fill="none" stroke="{stroke}" stroke-width="{stroke_width:.2f}"/>'
        for stroke, stroke_width in (("white", 1.8 * width), (colour, width))
    )


def _render_label(text: str, position: np.ndarray, colour: str, image_size: int) -> str:
    size = image_size / 42
    x, y = position
    width = size * (0.5 + 0.7 * len(text))
    return (
        f'<rect x="{x - width / 2:.1f}" y="{y - 0.65 * size:.1f}" width="{width:.1f}" height="{1.3 * size:.1f}" '
        f'rx="{size / 4:.1f}" fill="{colour}"/><text x="{x:.1f}" y="{y + 0.35 * size:.1f}" font-size="{size:.1f}" '
        f'text-anchor="middle" fill="white">{text}</text>'
    )


def _encode_data_uri(image: np.ndarray, longest_edge_px: int) -> str:
    scale = longest_edge_px / max(image.shape[:2])
    size = [max(round(scale * length), 1) for length in image.shape[1::-1]]
    resized = cv2.resize(np.ascontiguousarray(image[..., ::-1]), size, interpolation=cv2.INTER_AREA)
    content = cv2.imencode(".jpg", resized, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
    return f"data:image/jpeg;base64,{base64.b64encode(content.tobytes()).decode()}"
