"""The panel's icons and style, in the colours of napari's theme."""

from functools import cache

from napari.utils.theme import get_theme
from qtpy.QtGui import QColor, QIcon
from qtpy.QtWidgets import QAbstractButton, QWidget
from superqt import fonticon

GLYPH = "glyph"  # the property in which a button has its icon's name

_STYLE = """
QToolButton {{ background: transparent; border-radius: 4px; padding: 3px; }}
QToolButton:hover {{ background: {primary}; }}
QToolButton:checked, QToolButton:pressed {{ background: {current}; }}
QToolButton::menu-indicator, QPushButton::menu-indicator {{ image: none; width: 0; }}
QToolButton[titled="true"] {{ padding: 2px 0; }}
QPushButton {{ border-radius: 4px; padding: 5px 7px; }}
QPushButton[primary="true"]:enabled {{ background: {current}; }}
#card, #card QStackedWidget, #options {{ background: {foreground}; border-radius: 5px; }}
QLabel#heading {{ font-weight: bold; }}
#list {{ background: {foreground}; border-radius: 5px; padding: 3px; }}
QProgressBar {{ border: 0; border-radius: 0; background: {primary}; max-height: 4px; }}
QProgressBar::chunk {{ background: {current}; }}
QTabWidget::pane {{ border: 0; }}
QTabBar {{ background: transparent; border: 0; }}
QTabBar::tab {{
    background: transparent; border: 0; border-bottom: 2px solid {foreground};
    border-radius: 0; padding: 4px 14px;
}}
QTabBar::tab:selected {{ background: transparent; border-bottom: 2px solid {current}; }}
QTreeView::item {{ padding: 3px 6px 3px 2px; }}
QTreeView::item:selected {{ background: {current}; }}
#list QHeaderView::section {{ background: {foreground}; font-weight: bold; border: 0; }}
QMenu {{ background: {foreground}; padding: 4px; }}
"""


@cache
def colour(theme: str, role: str) -> QColor:
    return QColor(getattr(get_theme(theme), role).as_hex())


@cache
def icon(theme: str, glyph: str, faint: bool = False) -> QIcon:
    """One of the Material Design Icons."""
    usual, pale, result = colour(theme, "text"), QColor(colour(theme, "text")), QIcon()
    pale.setAlpha(70)
    for mode, ink in ((QIcon.Mode.Normal, pale if faint else usual), (QIcon.Mode.Disabled, pale)):
        name = ink.name(QColor.NameFormat.HexArgb)
        drawn = fonticon.icon(f"mdi7.{glyph}", color=name, scale_factor=1)
        for side in (16, 20, 32, 40):  # as pixmaps, which Qt paints without calling Python
            result.addPixmap(drawn.pixmap(side), mode)
    return result


def apply(widget: QWidget, theme: str) -> None:
    """To a widget and all in it."""
    roles = "primary", "current", "foreground"
    widget.setStyleSheet(_STYLE.format(**{it: colour(theme, it).name() for it in roles}))
    for button in widget.findChildren(QAbstractButton):
        if glyph := button.property(GLYPH):
            button.setIcon(icon(theme, glyph))
