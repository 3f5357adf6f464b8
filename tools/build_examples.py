"""Builds the firmware of every example for the board that is named."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import rigloop
from rigloop.rig import example_names

for example in example_names():
    with TemporaryDirectory() as folder:
        try:
            rigloop.init(folder, example, sys.argv[1])
        except rigloop.UserError as error:
            if "no pin left" not in str(error):
                raise
            print(example, error)
            continue
        print(example, rigloop.flash(Path(folder), upload=False), flush=True)
