"""The Learn shape widget."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import napari
from napari.layers import Labels
from qtpy.QtWidgets import (
    QFileDialog,
    QFormLayout,
    QProgressBar,
    QWidget,
)

from ...core.errors import InputError
from ...editing.examples import gather
from ...editing.settings import LearnSettings
from ...template.learning import Learning
from ...template.template import Template
from ...workflows import examples, pipeline
from .. import patches
from ..connections import Connections, deferred
from ..launch import segment_widget, tab_with_segment
from ..layers import examples as layer_examples
from ..layers import roles
from ..worker import BackgroundJob
from ..workspace import all_links
from .controls import (
    Docked,
    TickList,
    ask_to_save,
    button,
    column,
    folded,
    form_field,
    row,
    text_label,
)
from .learn_preview import ModesPanel


class LearnShape(Docked):
    """Learn a template from a few outlined examples."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer = patches.unwrapped(napari_viewer)
        self.template: Template | None = None
        self.files: dict[Path, Path | None] = {}  # each mask file's image
        self._job, self._listed = BackgroundJob(self), set[Labels | Path]()
        self.sources = TickList("Tick the Labels layers and mask files to learn from.", 100)
        self.fields = {name: form_field(LearnSettings, name) for name in LearnSettings.model_fields}
        self.progress, self.status, self.notes = QProgressBar(), text_label(), text_label()
        self.preview = ModesPanel(self.viewer)
        self.go = button("Learn", "From the ticked examples.", self._toggle)
        self.use = button("Use in Segment", "Then click in a new object.", self.hand_over)
        self.keep = button("Save…", "For other images, and for batches.", self.save)
        masks = button("Add masks…", "Mask files to learn from.", self._pick_masks)
        images = button("Their images…", "One per mask file, in name order.", self._pick_images)

        more = QWidget()
        options = QFormLayout(more)
        for field in (self.fields["example"], self.fields["start"]):
            options.addRow(field.label, field.native)
        options.addRow(button("Open a template…", "Look at its modes.", self._pick_template))
        above = self.sources, row(masks, images), self.fields["appearance"].native, self.go
        below = self.status, self.preview, row(self.use, self.keep), self.notes
        self.lay_out(column(*above, self.progress, *below, folded("More", more)))

        events = self.viewer.layers.events
        self._connections = Connections()
        self._connections.connect(
            self._list, events.inserted, events.removed, events.renamed, events.reordered
        )
        self._list()
        self._settle("Outline some examples, or add mask files.")
        deferred(lambda: tab_with_segment(self), self).start()

    @property
    def running(self) -> bool:
        return self._job.running

    def add_files(self, masks: list[Path], images: list[Path] | None = None) -> None:
        """Add mask files, with their images in the same order."""
        if images and len(images) != len(masks):
            raise InputError(f"there are {len(masks)} mask files, but {len(images)} images")
        self.files |= zip_longest(masks, images or [])
        self._list()

    def learn(self) -> None:
        settings = LearnSettings(**{name: it.value for name, it in self.fields.items()})
        files = {it: self.files[it] for it in self.sources.ticked() if isinstance(it, Path)}
        layers = [it for it in self.sources.ticked() if isinstance(it, Labels)]
        readers = [layer_examples.reader(self.viewer, all_links(), layer) for layer in layers]

        def steps() -> Iterator[Learning]:
            found = gather([read() for read in readers], files, settings)
            self._examples = f"{len(found)} example{'s' * (len(found) > 1)}"
            ndim = len(found[0].spacing)
            start = pipeline.load_template(settings.start, ndim) if settings.start else None
            yield from examples.learn_steps(found, template=start)

        self._job.run(steps, self._finish, self._settle, self._show)
        self.progress.setValue(0)
        self._settle("Reading the examples…")

    def cancel(self) -> None:
        self._job.cancel()
        self._settle("Cancelled.")

    def hand_over(self) -> None:
        assert self.template is not None
        self.preview.as_layer.setChecked(False)
        segment_widget(self.viewer).editor.use_template(self.template, "learnt")

    def save(self) -> None:
        assert self.template is not None
        offer, kinds = Path(f"template{Template.SUFFIX}"), {"Template": Template.SUFFIX}
        if path := ask_to_save(self, "Save the template", offer, kinds):
            self.template.save(path)
            self.status.setText(f"Saved {path.name}")

    def shut_down(self) -> None:
        self._job.cancel()
        self._connections.close()

    def _toggle(self) -> None:
        self.cancel() if self.running else self.learn()

    def _show(self, step: Learning) -> None:
        self.progress.setValue(round(100 * step.fraction))
        self.status.setText(f"{self._examples}: {step.stage}")
        if step.template is not self.preview.template:
            self.preview.show_template(step.template)

    def _finish(self, step: Learning) -> None:
        self.template = step.template
        what = "shape and appearance" if step.template.has_appearance else "the shape"
        count = len(step.template.labels)
        parts = f" of {count} structures" if count > 1 else ""
        odd = " Some differ from the rest: see below." if step.notes else ""
        self._settle(f"Learnt {what} from {self._examples}{parts}.{odd}")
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

    def _list(self) -> None:
        unticked, names = self._listed - set(self.sources.ticked()), dict[Any, str]()
        for layer in roles.choices(self.viewer, Labels):
            image = layer_examples.image_of(self.viewer, all_links(), layer)
            names[layer] = " on ".join(it.name for it in (layer, image) if it)
        for pair in self.files.items():
            names[pair[0]] = " on ".join("/".join(it.parts[-2:]) for it in pair if it)
        self._listed = set(names)
        self.sources.show_entries(names, self._listed - unticked)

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
            self._job.cancel()
            self.template = Template.load(name)
            self._settle(f"Opened {Path(name).name}")
