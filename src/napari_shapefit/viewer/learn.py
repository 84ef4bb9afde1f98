"""The Learn shape widget."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import napari
from napari.layers import Labels
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QListWidget,
    QListWidgetItem,
    QProgressBar,
    QScrollArea,
    QWidget,
)

from ..core.errors import InputError
from ..template.learning import Learning
from ..template.template import Template
from ..workflows import examples, pipeline
from . import learn_examples, roles
from .controls import button, folded, row, text_label
from .dialogs import ask_to_save
from .launch import segment_widget, tab_with_segment
from .learn_preview import Preview
from .segment import Segment
from .watching import Watch

_UNITS = {"Decide for me": None, "Each object": True, "Each layer or frame": False}
_STARTS = {"One of the examples": None, "Ball": "ball", "Shell": "shell", "Heart (2D)": "heart"}


class LearnShape(QScrollArea):
    """Learn a template from a few outlined examples."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.template: Template | None = None
        self.files: dict[Path, Path | None] = {}  # each mask file's image
        self._listed: list[Labels | Path] = []
        self._watch = Watch(self)

        self.sources = QListWidget()
        self.sources.setToolTip("Tick the Labels layers and mask files to learn from.")
        self.sources.setFixedHeight(100)
        self.appearance = QCheckBox("Learn appearance too")
        self.appearance.setToolTip("Use the images, to outline better and find the object unaided.")
        self.appearance.setChecked(True)
        self.unit = _choice(_UNITS, "Whether a layer's labels are many examples or parts of one.")
        self.start = _choice(_STARTS, "The shape that is deformed onto every example.")
        self.progress, self.status, self.notes = QProgressBar(), text_label(), text_label()
        self.preview = Preview(self.viewer)
        self.go = button("Learn", "Needs three examples or more.", self._toggle)
        self.use = button("Use in Segment", "Then click in a new object.", self.hand_over)
        self.keep = button("Save…", "For other images, and for batches.", self.save)
        masks = button("Add masks…", "Mask files to learn from.", self._pick_masks)
        images = button("Their images…", "One per mask file, in name order.", self._pick_images)

        more = QWidget()
        options = QFormLayout(more)
        options.addRow("An example is", self.unit)
        options.addRow("Start from", self.start)
        options.addRow(button("Open a template…", "Look at its modes.", self._pick_template))
        content = QWidget()
        form = QFormLayout(content)
        above = self.sources, row(masks, images), self.appearance, self.go, self.progress
        below = (
            self.status,
            self.preview,
            row(self.use, self.keep),
            self.notes,
            folded("More", more),
        )
        for part in (*above, *below):
            form.addRow(part)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(330)

        events = self.viewer.layers.events
        self._signals = [events.inserted, events.removed, events.renamed, events.reordered]
        for signal in self._signals:
            signal.connect(self._list)
        self._list()
        self._settle("Outline three or more examples, or add mask files.")
        docked = QTimer(self)
        docked.setSingleShot(True)
        docked.timeout.connect(lambda: tab_with_segment(self))
        docked.start(0)

    @property
    def running(self) -> bool:
        return self._watch.isActive()

    def add_files(self, masks: list[Path], images: list[Path] | None = None) -> None:
        """Add mask files, with their images in the same order."""
        if images and len(images) != len(masks):
            raise InputError(f"there are {len(masks)} mask files, but {len(images)} images")
        self.files |= zip_longest(masks, images or [])
        self._list()

    def learn(self) -> None:
        ticked = self._ticked()
        files = [source for source in ticked if isinstance(source, Path)]
        images = [image for file in files if (image := self.files[file])]
        layers = [source for source in ticked if isinstance(source, Labels)]
        pairs = [(layer, learn_examples.image_of(self.viewer, layer)) for layer in layers]
        appearance = self.appearance.isChecked() and bool(images or any(im for _, im in pairs))
        each = self.unit.currentData()
        start, channels = self.start.currentData(), self._channels()

        def steps() -> Iterator[Learning]:
            own = False if each is None and files else each
            found = learn_examples.from_layers(pairs, own, appearance, channels)
            found += examples.from_files(files, images if appearance else [])
            if len(found) < 3:
                raise InputError(f"learning needs three examples or more, and has {len(found)}")
            if appearance and any(example.image is None for example in found):
                raise InputError("add the mask files' images, or untick 'Learn appearance too'")
            template = start and pipeline.load_template(start, len(found[0].spacing))
            self._count = len(found)
            yield from examples.learn_steps(found, template=template)

        self._watch.run(steps, self._finish, self._settle, self._show)
        self.progress.setValue(0)
        self._settle("Reading the examples…")

    def cancel(self) -> None:
        self._watch.cancel()
        self._settle("Cancelled.")

    def hand_over(self) -> None:
        assert self.template is not None
        self.preview.as_layer.setChecked(False)
        segment_widget(self.viewer).use_template(self.template, "learnt")

    def save(self) -> None:
        assert self.template is not None
        kinds = {"Template": Template.SUFFIX}
        if path := ask_to_save(
            self, "Save the template", Path(f"template{Template.SUFFIX}"), kinds
        ):
            self.template.save(path)
            self.status.setText(f"Saved {path.name}")

    def event(self, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._watch.cancel()  # the dock has been removed
            while self._signals:
                self._signals.pop().disconnect(self._list)
        return super().event(event)

    def _toggle(self) -> None:
        self.cancel() if self.running else self.learn()

    def _show(self, step: Learning) -> None:
        self.progress.setValue(round(100 * step.fraction))
        self.status.setText(f"{self._count} examples: {step.stage}")
        if step.template is not self.preview.template:
            self.preview.show_template(step.template)

    def _finish(self, step: Learning) -> None:
        self.template = step.template
        what = "shape and appearance" if step.template.has_appearance else "the shape"
        count = len(step.template.labels)
        parts = f" of {count} structures" if count > 1 else ""
        odd = " Some differ from the rest: see below." if step.notes else ""
        self._settle(f"Learnt {what} from {self._count} examples{parts}.{odd}")
        self.notes.setText("\n\n".join(step.notes))

    def _settle(self, message: str) -> None:
        """Show the state, with the last template that was learnt to its end."""
        self.status.setText(message)
        self.notes.clear()
        self.go.setText("Cancel" if self.running else "Learn")
        self.progress.setVisible(self.running)
        for action in (self.use, self.keep):
            action.setEnabled(self.template is not None and not self.running)
        self.preview.show_template(self.template)

    def _ticked(self) -> list[Labels | Path]:
        items = map(self.sources.item, range(len(self._listed)))
        return [
            source
            for source, item in zip(self._listed, items, strict=True)
            if item and item.checkState() == Qt.CheckState.Checked
        ]

    def _list(self, *_: Any) -> None:
        unticked = set(self._listed) - set(self._ticked())
        self._listed = [*roles.choices(self.viewer, Labels), *self.files]
        self.sources.clear()
        for source in self._listed:
            if isinstance(source, Path):
                names = ["/".join(it.parts[-2:]) for it in (source, self.files[source]) if it]
            else:
                names = [
                    it.name for it in (source, learn_examples.image_of(self.viewer, source)) if it
                ]
            item = QListWidgetItem(" on ".join(names), self.sources)
            off = source in unticked
            item.setCheckState(Qt.CheckState.Unchecked if off else Qt.CheckState.Checked)

    def _channels(self) -> list[Any]:
        """The further layers that Segment uses as channels, which a template must know too."""
        for widget in self.viewer.window.dock_widgets.values():
            if isinstance(widget, Segment):
                return list(widget.workspace.settings.channels)
        return []

    def _pick(self, title: str) -> list[Path]:
        return sorted(map(Path, QFileDialog.getOpenFileNames(self, title)[0]))

    def _pick_masks(self) -> None:
        self.add_files(self._pick("Masks to learn from"))

    def _pick_images(self) -> None:
        if images := self._pick("The masks' images"):
            waiting = [mask for mask, image in self.files.items() if image is None]
            self.add_files(waiting or list(self.files), images)

    def _pick_template(self) -> None:
        kinds = f"Templates (*{Template.SUFFIX})"
        if name := QFileDialog.getOpenFileName(self, "Open a template", filter=kinds)[0]:
            self._watch.cancel()
            self.template = Template.load(name)
            self._settle(f"Opened {Path(name).name}")


def _choice(entries: dict[str, Any], tip: str) -> QComboBox:
    box = QComboBox()
    box.setToolTip(tip)
    for text, value in entries.items():
        box.addItem(text, value)
    return box
