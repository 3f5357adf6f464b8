"""Builds the firmware of every example for the board that is named."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import rigloop
from rigloop.rig import example_names

for example in example_names():
    with TemporaryDirectory() as folder:
        rigloop.init(folder, example, sys.argv[1])
        print(example, rigloop.flash(Path(folder), upload=False), flush=True)
