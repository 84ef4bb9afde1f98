"""The table of measurements."""

from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt

from ...editing.results import TableEntry

_POWERS = {"area": "²", "surface": "²", "volume": "³", "perimeter": "", "centroid": "", "axis": ""}
_POWERS |= {"max": "", "long": "", "short": ""}
_ROOT = QModelIndex()


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


class MeasurementTable(QAbstractTableModel):
    """Shows the units in the header, and leaves voxel counts and directions to the saved file."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[TableEntry] = []
        self.columns: list[str] = []
        self._order: tuple[str, bool] | None = None

    def show(self, entries: list[TableEntry]) -> None:
        self.beginResetModel()
        names = dict.fromkeys(name for entry in entries for name in entry.row)
        self.columns = [
            name
            for name in names
            if name not in ("unit", "voxels") and not (name[:4] == "axis" and name[-1] in "xyz")
            if name != "volume_ml"
            if name != "name" or any(entry.row["name"] for entry in entries)
        ]
        if "volume_ml" in names:
            self.columns[self.columns.index("volume")] = "volume_ml"
        if "max_diameter" in names:  # beside the size, since only a few columns are in sight
            self.columns.remove("max_diameter")
            size = next(n for n, it in enumerate(self.columns) if it.startswith(("area", "volume")))
            self.columns.insert(size + 1, "max_diameter")
        self.entries = list(entries)
        if self._order is not None:
            name, falling = self._order
            blank = "" if name == "name" else 0
            self.entries.sort(key=lambda entry: entry.row.get(name) or blank, reverse=falling)
        self.endResetModel()

    def samples(self, column: int) -> list[str]:
        """The heading of a column, and its text in some of the rows."""
        rows = self.entries[:: len(self.entries) // 20 + 1]
        heading = self.headerData(column, Qt.Orientation.Horizontal)
        return [heading, *(_text(it.row.get(self.columns[column], "")) for it in rows)]

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.columns):
            self._order = self.columns[column], order == Qt.SortOrder.DescendingOrder
            self.show(self.entries)

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.entries)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            words = self.columns[index.column()] == "name"
            side = Qt.AlignmentFlag.AlignLeft if words else Qt.AlignmentFlag.AlignRight
            return side | Qt.AlignmentFlag.AlignVCenter
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        return _text(self.entries[index.row()].row.get(self.columns[index.column()], ""))

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if role != Qt.ItemDataRole.DisplayRole or orientation != Qt.Orientation.Horizontal:
            return None
        name = self.columns[section]
        if name == "volume_ml":
            return "volume (mL)"
        power = _POWERS.get(name.partition("_")[0])
        unit = self.entries[0].row["unit"].replace("pixel", "px")
        return name.replace("_", " ") + ("" if power is None else f" ({unit}{power})")
