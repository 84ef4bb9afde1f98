"""The Results part of Segment: the table, the surfaces, and saving them and the mask."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer, Surface
from qtpy.QtCore import QModelIndex, Qt, QTimer
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QTableView, QVBoxLayout, QWidget

from .. import io
from ..core.errors import InputError
from ..io import formats
from . import roles, writers
from .controls import button, row, text_label
from .dialogs import ask_to_save
from .notices import reporting
from .results_survey import Measured, Survey
from .results_table import Table
from .saving import beside, source_of
from .session import Session
from .watching import Watch

_MASKS = {
    "NIfTI": ".nii.gz",
    "3D Slicer": ".seg.nrrd",
    "NRRD": ".nrrd",
    "MetaImage": ".mha",
    "TIFF": ".tif",
    "OME-Zarr": ".ome.zarr",
}
_MESHES = {"STL": ".stl", "PLY": ".ply"}


class ResultsPanel(QWidget):
    """Measures only while it is on show, so a folded panel costs nothing."""

    def __init__(self, viewer: ViewerModel, get_session: Callable[[], Session | None]) -> None:
        super().__init__()
        self.viewer, self._get_session = viewer, get_session
        self.table, self.view, self.status = Table(), QTableView(), text_label()
        self.view.setModel(self.table)
        self.view.setMinimumHeight(140)
        self.view.setToolTip("Click a row to go to its object, or a heading to sort.")
        self.view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.view.setSortingEnabled(True)
        self.view.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
        self.view.clicked.connect(self._go_to)
        if header := self.view.verticalHeader():
            header.hide()
            header.setDefaultSectionSize(self.fontMetrics().height() + 6)
        if header := self.view.horizontalHeader():
            header.setResizeContentsPrecision(20)

        self._borders = button(
            "", "Add a layer with each object's smooth border.", self.show_borders
        )
        self._mesh = button("Save mesh…", "Watertight STL or PLY of this frame.", self.save_mesh)
        mask = button("Save mask…", "On exactly the grid of the image's file.", self.save_mask)
        table = button("Save table…", "Every measurement, as CSV.", self.save_table)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.view)
        layout.addLayout(row(mask, table))
        layout.addLayout(row(self._borders, self._mesh))
        layout.addWidget(self.status)

        self._measuring, self._meshing, self._saving = Watch(self), Watch(self), Watch(self)
        self._delay = QTimer(self)
        self._delay.setSingleShot(True)
        self._delay.timeout.connect(self._measure)
        self._stale = True

    @property
    def busy(self) -> bool:
        timers = self._delay, self._measuring, self._meshing, self._saving
        return any(timer.isActive() for timer in timers)

    def invalidate(self) -> None:
        """The labels, the image or the session have changed."""
        self._stale = True
        self._measuring.cancel()
        if self.isVisible():
            self._delay.start(200)

    def stop(self) -> None:
        """Drop all work but a file that is being saved."""
        self._delay.stop()
        self._measuring.cancel()
        self._meshing.cancel()

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        if self._stale:
            self._measure()

    def show_borders(self) -> None:
        survey = Survey(self._session())
        self.status.setText("Smoothing…")
        self._meshing.run(survey.layer, partial(self._add, survey.session), self.status.setText)

    def save_mask(self) -> None:
        session = self._session()
        usual = formats.mask_suffix(
            source_of(session.image) or session.image.name, Survey(session).space
        )
        offer = session.labels.metadata.get(roles.BATCH_MASK) or beside(
            session.image, f"-labels{usual}"
        )
        if path := ask_to_save(self, "Save the mask", Path(offer), _MASKS):
            writers.write_labels(str(path), *session.labels.as_layer_data_tuple()[:2])
            self.status.setText(f"Saved {path.name}")

    def save_table(self) -> None:
        def write(path: Path, entries: list[Measured]) -> None:
            if not entries:
                raise InputError("there is no object to measure yet")
            io.write_table(path, [entry.row for entry in entries])

        survey = Survey(self._session())
        path = ask_to_save(
            self, "Save the table", beside(survey.session.image, "-table.csv"), {"CSV": ".csv"}
        )
        self._save(path, survey.measurements, write)

    def save_mesh(self) -> None:
        def write(path: Path, borders: list[Any]) -> None:
            io.write_mesh(path, {found.label: mesh for found, mesh in borders}, survey.space)

        survey = Survey(self._session())
        if len(survey.frame.axes) != 3:
            raise InputError("a mesh needs objects in 3D")
        path = ask_to_save(self, "Save the mesh", beside(survey.session.image, ".stl"), _MESHES)
        self._save(path, lambda: survey.borders(survey.frame), write)

    def _session(self) -> Session:
        if (session := self._get_session()) is None:
            raise InputError("open an image first")
        return session

    def _measure(self) -> None:
        self._stale, session = False, self._get_session()
        solid = session is not None and len(session.spatial) == 3
        self._borders.setText("Show surfaces" if solid else "Show outlines")
        self._mesh.setVisible(solid)
        if session is None:
            self._show([])
        else:
            self._measuring.run(Survey(session).measurements, self._show, self.status.setText)

    def _show(self, entries: list[Measured]) -> None:
        self.table.show(entries)
        self.view.resizeColumnsToContents()

    def _go_to(self, index: QModelIndex) -> None:
        entry, session = self.table.entries[index.row()], self._get_session()
        if session is not None and len(entry.voxel) == session.labels.ndim:
            session.go_to(entry.voxel, entry.row["label"])

    def _add(self, session: Session, layer: Layer) -> None:
        self.status.clear()
        if session is not self._get_session():
            return
        labels, dims = session.labels, self.viewer.dims
        roles.add(self.viewer, "Surfaces" if isinstance(layer, Surface) else "Outlines", layer)
        if isinstance(layer, Surface):
            # The voxels would stick through the surface, so they wait for the return to 2D.
            def restore() -> None:
                dims.events.ndisplay.disconnect(restore)
                layer.visible, labels.visible = False, True

            labels.visible, dims.ndisplay = False, 3
            dims.events.ndisplay.connect(restore)

    def _save(self, path: Path | None, steps: Callable[[], Any], write: Callable) -> None:
        def finish(result: Any) -> None:
            self.status.clear()
            with reporting():
                write(path, result)
                self.status.setText(f"Saved {path and path.name}")

        if path is not None:
            self.status.setText("Saving…")
            self._saving.run(steps, finish, self.status.setText)
