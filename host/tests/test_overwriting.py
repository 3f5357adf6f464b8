"""A command replaces only its own earlier output of the same kind."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import lfilter

import rigloop
from rigloop.boards.tools import cache_folder
from rigloop.logs import write_csv

FIT = "fit log.csv --inputs u --outputs y --model arx --history 1"
DESIGN = "design dc-motor --rig . --method pid --runs 4"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rigloop.init(".", "dc-motor")
    u = np.random.default_rng(0).normal(size=300)
    y = lfilter([0, 1], [1, -0.5], u)
    write_csv("log.csv", ["time", "u", "y"], np.c_[np.arange(300) / 100, u, y])
    write_csv("other.csv", ["time", "y"], np.c_[np.arange(300) / 100, y])
    shutil.copy("log.csv", "recording")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "model.c").write_text("int mine;\n")
    (tmp_path / "notes.html").write_text("<p>Mine</p>\n")
    rigloop.fit("log.csv", "u", "y", "arx", history=1, output="model.rlm")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "predict model.rlm log.csv -o other.csv",
        "predict model.rlm log.csv -o model.rlm",
        f"{FIT} -o recording",
        f"{FIT} -o both --report both",
        f"{FIT} -o new.rlm --report notes.html",
        f"{FIT} -o new.rlm --report model.rlm",
        f"{DESIGN} -o rig.toml",
        f"{DESIGN} -o model.rlm",
        "compare model.rlm --log log.csv --report model.rlm",
        "inspect log.csv --report log.csv",
        "codegen model.rlm -o mine",
        "codegen model.rlm -o recording --to onnx",
        "learn . --port sim:native --trials 1 -o rig.toml",
        "hil . --controller model.rlm --junit rig.toml",
        "discover log.csv --positions y --forces u -o other.csv",
    ],
)
def test_what_is_not_its_own_is_left_alone(command, folder, cli):
    before = contents(folder)
    error = cli(*command.split(), code=2)["error"]
    assert "never overwritten" in error or "Two outputs" in error
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        "predict model.rlm log.csv -o predicted.csv",
        f"{FIT} -o model.rlm --report fit.html",
        f"{DESIGN} -o pid.rlm",
        "codegen model.rlm -o library",
        "codegen model.rlm -o model.onnx",
    ],
)
def test_its_own_output_is_replaced(command, folder, cli):
    assert cli(*command.split()) == cli(*command.split())


def test_flash_keeps_added_and_edited_files(folder):
    (folder / "firmware").mkdir()
    config = folder / "firmware" / "platformio.ini"
    config.write_text("; mine\n")
    with pytest.raises(rigloop.UserError, match="by hand"):
        rigloop.flash(".", "sim:uno")
    assert config.read_text() == "; mine\n"
    config.unlink()
    rigloop.flash(".", "sim:uno")
    added = folder / "firmware" / "src" / "mine.h"
    added.write_text("#define MINE\n")
    rigloop.flash(".", "sim:uno")
    assert added.read_text() == "#define MINE\n"


def test_two_flashes_at_once_both_succeed(folder):
    command = [sys.executable, "-m", "rigloop", "flash", ".", "--port", "sim:native"]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]


def test_the_cache_rebuilds_a_truncated_image_and_sweeps_only_its_own(folder, monkeypatch):
    monkeypatch.setenv("RIGLOOP_CACHE", str(folder / "cache"))
    rigloop.flash(".", "sim:uno")
    images = list(cache_folder().rglob("*.image"))
    assert images
    for image in images:
        image.write_bytes(image.read_bytes()[:999])
    strangers = [images[0].with_name("thesis.pdf"), cache_folder() / "notes.txt"]
    for stranger in strangers:
        stranger.write_text("mine")
        os.utime(stranger, (0, 0))
    assert rigloop.flash(".", "sim:uno").worst_tick_s
    assert all(stranger.exists() for stranger in strangers)
