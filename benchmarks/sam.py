"""SAM 2.1 (Ravi et al. 2024) as a peer for clicks in 2D. It downloads its weights once."""

import time
from dataclasses import dataclass, replace

import numpy as np
import torch
from cases import Case
from transformers import Sam2Model, Sam2Processor

MODEL = "facebook/sam2.1-hiera-tiny"
_SATURATED = 0.005  # the share of pixels at either end, where an image is cut to 8 bits


@dataclass(frozen=True)
class Answer:
    """The parts of a `Fit` that are scored, and the coarse mask that the next click starts from."""

    labels: np.ndarray
    confidence: float
    logits: torch.Tensor
    alternatives: tuple[Answer, ...] = ()


class Sam:
    """Call `encode` with a case before prompting it."""

    def __init__(self) -> None:
        self._model = Sam2Model.from_pretrained(MODEL).eval()
        self._processor = Sam2Processor.from_pretrained(MODEL)
        self._image, self._embeddings = np.empty(0), None
        self.encoding_seconds: list[float] = []

    @torch.inference_mode()
    def encode(self, case: Case) -> None:
        if np.array_equal(case.image, self._image):
            return
        start, self._image = time.perf_counter(), case.image
        pixels = self._processor(images=_rgb(case), return_tensors="pt")["pixel_values"]
        self._embeddings = self._model.get_image_embeddings(pixels)
        self.encoding_seconds.append(time.perf_counter() - start)

    @torch.inference_mode()
    def __call__(self, case: Case, last: Answer | None) -> Answer:
        prompts = {"original_sizes": [list(case.shape)]}
        if case.seeds is not None:
            prompts["input_points"] = [[(case.seeds[:, ::-1] + 0.5).tolist()]]
            prompts["input_labels"] = [[case.labels.tolist()]]
        if case.box:
            rows, columns = case.box
            prompts["input_boxes"] = [[[columns.start, rows.start, columns.stop, rows.stop]]]
        inputs = self._processor(**prompts, return_tensors="pt")
        del inputs["original_sizes"]
        found = self._model(
            **inputs,
            image_embeddings=self._embeddings,
            input_masks=last and last.logits,
            multimask_output=not (last or case.box),  # only a lone click is ambiguous
        )
        masks = self._processor.post_process_masks(found.pred_masks, [case.shape])[0][0]
        answers = [
            Answer(mask.numpy().astype(np.uint8), float(score), logits[None, None].clamp(-32, 32))
            for mask, score, logits in zip(
                masks, found.iou_scores[0, 0], found.pred_masks[0, 0], strict=True
            )
        ]
        return replace(max(answers, key=lambda it: it.confidence), alternatives=tuple(answers))


def _rgb(case: Case) -> np.ndarray:
    image = case.image
    if image.dtype != np.uint8:
        limits = np.quantile(image, [_SATURATED, 1 - _SATURATED])
        image = np.interp(image, limits, (0, 255)).astype(np.uint8)
    return image if case.channel_axis else np.stack([image] * 3, -1)
