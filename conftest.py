import os
from pathlib import Path

import pytest

# Test processes already fill the cores; BLAS threads on top of them only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("RIGLOOP_WERROR", "1")  # firmware builds with warnings as errors


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference values."""
    folder = Path(os.environ.get("RIGLOOP_SHARED", Path(__file__).parents[1] / "shared"))
    if not (folder / "data").is_dir():
        reason = f"no public data in {folder}; set RIGLOOP_SHARED"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder
