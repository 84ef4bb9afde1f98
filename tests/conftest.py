"""Running the tests in several processes. pytest-xvfb gives each a screen, mouse and focus."""

import os

# Each process has one core, on which the idle threads of BLAS and of software OpenGL would spin.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "LP_NUM_THREADS": "0"}
