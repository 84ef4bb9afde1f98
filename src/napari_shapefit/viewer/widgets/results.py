"""The Results part of Segment: the table and the surfaces, and saving them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QTableView, QVBoxLayout

from ... import io
from ...core.errors import InputError
from ...editing import results
from ...editing.state import Snapshot
from ..connections import Connections, deferred
from ..layers import navigation, overlays
from ..tools import Tools
from ..worker import BackgroundJob, reporting
from .controls import Panel, ask_to_save, beside, button, row, text_label
from .results_table import MeasurementTable

_MESHES = {"STL": ".stl", "PLY": ".ply"}


class ResultsPanel(Panel):
    """For the image in hand. It measures only while on show."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.table, self.view, self.status = MeasurementTable(), QTableView(), text_label()
        self.view.setModel(self.table)
        self.view.setMinimumHeight(140)
        self.view.setToolTip("Click a row to go to its object, or a heading to sort.")
        self.view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.view.setSortingEnabled(True)
        self.view.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
        self.view.clicked.connect(self._go_to)
        if (header := self.view.verticalHeader()) is not None:  # it is false without rows
            header.hide()
            header.setDefaultSectionSize(self.fontMetrics().height() + 6)
        self._borders = button("", "Add a layer of smooth borders.", self.show_borders)
        self._mesh = button("Save mesh…", "Watertight STL or PLY of this frame.", self.save_mesh)
        table = button("Save table…", "Every measurement, as CSV.", self.save_table)
        inner = QVBoxLayout()
        inner.addWidget(self.view, 1)
        inner.addLayout(row(table, self._mesh, self._borders))
        inner.addWidget(self.status)
        self.form.addRow(inner)
        self._measuring, self._meshing, self._saving = (BackgroundJob(self) for _ in range(3))
        self._measured: object = None  # what the table rests on
        self._delay, self._connections = deferred(self._measure, self), Connections()

    @property
    def busy(self) -> bool:
        jobs = self._measuring, self._meshing, self._saving
        return self._delay.isActive() or any(job.running for job in jobs)

    def refresh(self) -> None:
        solid = self.editor.display is not None and len(self.editor.frame.axes) == 3
        self._borders.setText("Show surfaces" if solid else "Show outlines")
        self._borders.setAccessibleName(self._borders.text())
        self._mesh.setVisible(solid)
        if self.isVisible():
            self._delay.start(200)

    def stop(self) -> None:
        """Drop all work but a file that is being saved."""
        self._delay.stop()
        self._connections.close()
        self._measuring.cancel()
        self._meshing.cancel()
        self._measured = None

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        self._connections.close()
        self._connections.connect(self.refresh, self.editor.edited)
        self._delay.start(0)

    def hideEvent(self, event: QHideEvent | None) -> None:
        super().hideEvent(event)
        self._connections.close()

    def show_borders(self) -> None:
        snapshot, map_id, spatial = self._basis()
        layer, steps = self.workspace.current.layer, results.borders(snapshot.maps[map_id], spatial)

        def add(borders: list[Any]) -> None:
            self.status.clear()
            if layer in self.viewer.layers:
                others = [it.layer for it in self.workspace.own_links]
                overlays.show_borders(self.viewer, layer, borders, others)

        self.status.setText("Smoothing…")
        borders = partial(_gathered, steps, "there is no object yet")
        self._meshing.run(borders, add, self.status.setText)

    def save_table(self) -> None:
        snapshot, _, spatial = self._basis()
        offer = beside(snapshot.image, "-table.csv")
        path = ask_to_save(self, "Save the table", offer, {"CSV": ".csv"})
        rows = (entry.row for entry in results.measurements(snapshot, spatial))
        self._save(path, rows, "there is no object to measure yet", io.write_table)

    def save_mesh(self) -> None:
        (snapshot, map_id, spatial), frame = self._basis(), self.editor.frame
        if len(spatial) != 3:
            raise InputError("a mesh needs objects in 3D")

        def write(path: Path, borders: list[Any]) -> None:
            io.write_mesh(path, {it.label: mesh for it, mesh in borders}, snapshot.grid.geometry)

        path = ask_to_save(self, "Save the mesh", beside(snapshot.image, ".stl"), _MESHES)
        borders = results.borders(snapshot.maps[map_id], spatial, frame)
        self._save(path, borders, "this frame has no object", write)

    def _basis(self) -> tuple[Snapshot, int, tuple[int, ...]]:
        link = self.workspace.current
        link.absorb()
        return link.document.snapshot, link.map_id, self.editor.frame.axes

    def _measure(self) -> None:
        if (link := self.editor.display) is None:
            self._measured = None
            return self._show([])
        snapshot, spatial, state = link.document.snapshot, self.editor.frame.axes, link.state
        maps = [(it.labels, it.structures) for it in snapshot.maps.values()]
        basis = maps, snapshot.grid, snapshot.images_in_use(), spatial
        if self._measured != basis:
            self._measured, entries = basis, results.measurements(snapshot, spatial)
            self.status.setText(
                "Negative labels are not measured." if state.labels.negative else ""
            )
            self._measuring.run(partial(_gathered, entries), self._show, self.status.setText)
        return None

    def _show(self, entries: list[results.TableEntry]) -> None:
        self.table.show(entries)
        for column in range(self.table.columnCount()):  # Qt's own way takes half a second
            widths = map(self.fontMetrics().horizontalAdvance, self.table.samples(column))
            self.view.setColumnWidth(column, max(widths) + 24)

    def _go_to(self, index: QModelIndex) -> None:
        entry, link = self.table.entries[index.row()], self.editor.display
        if (
            link
            and len(entry.voxel) == link.layer.ndim
            and entry.key[0] in link.document.snapshot.maps
        ):
            navigation.go_to(self.viewer, link.layer, entry.voxel)
            self.tools.choose(entry.key)

    def _save(self, path: Path | None, items: Iterable[Any], none: str, write: Callable) -> None:
        def finish(found: list[Any]) -> None:
            self.status.clear()
            with reporting(self.status.setText):
                write(path, found)
                self.status.setText(f"Saved {path and path.name}")

        if path is not None:
            self.status.setText("Saving…")
            self._saving.run(partial(_gathered, items, none), finish, self.status.setText)


def _gathered(items: Iterable[Any], if_none: str = "") -> Iterator[list[Any]]:
    """All that there is so far, after each item, so that the work can be stopped."""
    found: list[Any] = []
    for item in items:
        found.append(item)
        yield found
    if if_none and not found:
        raise InputError(if_none)
    yield found
