"""Material Design icons, drawn from QtAwesome's font. Importing QtAwesome would load twelve fonts and much of Qt."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QIconEngine, QPainter, QPixmap

_GLYPH_SIZE_RATIO = 0.875


@cache
def _load_icon_font() -> tuple[str, dict[str, str]]:
    """Register the font, and return its family and the hexadecimal code point of each icon name."""
    spec = find_spec("qtawesome")
    assert spec and spec.origin
    font_directory = Path(spec.origin).with_name("fonts")
    [font_path], [names_path] = (font_directory.glob(f"materialdesignicons6-*.{suffix}") for suffix in ("ttf", "json"))
    [family] = QFontDatabase.applicationFontFamilies(QFontDatabase.addApplicationFont(str(font_path)))
    return family, json.loads(names_path.read_bytes())


class GlyphIconEngine(QIconEngine):
    """Draws the icon `name` in `colour`, or in `disabled_colour` while its widget is disabled."""

    def __init__(self, name: str, colour: str, disabled_colour: str) -> None:
        super().__init__()
        self._family, code_points = _load_icon_font()
        self._glyph = chr(int(code_points[name], 16))
        self._colour, self._disabled_colour = colour, disabled_colour

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, _state: QIcon.State) -> None:
        font = QFont(self._family)
        font.setPixelSize(max(round(_GLYPH_SIZE_RATIO * rect.height()), 1))
        painter.save()
        painter.setFont(font)
        painter.setPen(QColor(self._disabled_colour if mode == QIcon.Mode.Disabled else self._colour))
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, self._glyph)
        painter.restore()

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        pixmap = QPixmap(size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            self.paint(painter, QRect(QPoint(), size), mode, state)
        return pixmap
