import numpy as np
import pytest

from napari_shapefit.evidence import likelihood


@pytest.mark.parametrize("size", [1, 150, 2000, 9001])
def test_the_usual_range_leaves_out_half_a_per_cent_at_each_end(size):
    values = np.random.default_rng(size).normal(size=size).round(2)
    ordered = np.sort(likelihood._sample(values))
    left_out = len(ordered) // 200
    assert likelihood.usual_range(values) == (ordered[left_out], ordered[-1 - left_out])
