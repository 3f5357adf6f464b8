import csv
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import rigloop
from rigloop.cli import main
from rigloop.logs import options, read_log, read_logs, write_csv
from rigloop.logs.log import median_step_s
from rigloop_codegen.errors import UserError

T, X, Y = [0.0, 0.25, 0.5, 0.75], [1.5, -2.25, 1234.5, 0.125], [10.0, 20.0, 30.0, 40.0]
ROWS = list(zip(T, X, Y, strict=True))


def lines(form, rows=ROWS):
    return "".join(form.format(*row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read_text(text, **keywords):
        (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(tmp_path / "log.csv", **keywords)

    return read_text


CLEAN = "time,x,y\n" + lines("{},{},{}")
FORMS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": "time     x    y\n" + lines("{:<6} {:>8} {}"),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "title and units": "Run 7, on Monday\n\ntime,x,y\n(s),(m),(V)\n\n" + lines("{},{},{}"),
    "commented header": "# time x y\n" + lines("{} {} {}"),
    "milliseconds": "Time[ms],x,y\n" + lines("{},{},{}", [(1e3 * t, x, y) for t, x, y in ROWS]),
    "microseconds": "t_us,x,y\n" + lines("{:.0f},{},{}", [(1e6 * t, x, y) for t, x, y in ROWS]),
    "Unix nanoseconds": "%time,x,y\n" + lines("{:.0f},{},{}", [(1.7e18 + 1e9 * t, x, y) for t, x, y in ROWS]),
    "clock through midnight": "time,x,y\n23:59:59.5,1.5,10\n23:59:59.75,-2.25,20\n"
    "00:00:00,1234.5,30\n0:00:00.25,.125,40",
    "dates": "when,x,y\n" + lines("2024-03-04T10:00:0{:.2f},{},{}"),
    "cut last line": CLEAN + "1.0,3.",
    "cut first line": "5,7\n" + lines("time:{} x:{} y:{}"),
    "plotter labels": lines("time:{},x:{},y:{}"),
    "one value a line": lines("time = {} s\nx = {} m\ny = {} V\n"),
    "monitor stamps": "10:00:00.000 -> x,y\n" + lines("10:00:0{:.3f} -> {},{}"),
    "messages between rows": CLEAN.replace("0.5,", "Motor ready\ntime,x,y\n0.5,"),
    "quoted thousands": "time,x,y\n" + lines('{},"{:,}",{}'),
    "units in cells": "time,x,y\n" + lines("{}s,{} m,{}V"),
    "total row": CLEAN + "Total,1233.875,100\n",
    "PlatformIO's stamps": "10:00:00.000 > x,y\n" + lines("10:00:0{:.3f} > {},{}"),
    "a terminal's stamps": lines("[2024-03-04 10:00:0{:.3f}] x={} y={}"),
    "colours": "time,x,y\n" + lines("\x1b[0;32m{},{},{}\x1b[0m"),
    "printed tuples": "('time', 'x', 'y')\n" + lines("({}, {}, {})"),
    "printed bytes": "time,x,y\n" + lines("b'{},{},{}\\r\\n'"),
    "JSON lines": lines('{{"t": {}, "x": {}, "y": {}}}'),
    "labels as fields": lines("t {} x {} y {}"),
    "pandas' durations": "time,x,y\n" + lines("0 days 00:00:0{:.2f},{},{}"),
    "hexadecimal": "millis(),x,y\n" + lines("{:.0f},{},{:#x}", [(1e3 * t, x, int(y)) for t, x, y in ROWS]),
    "a column of words": "time,mode,x,y\n" + lines("{},run,{},{}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_need_no_option(read, form):
    log = read(FORMS[form])
    assert log.names == ["x", "y"]
    np.testing.assert_allclose(log.time_s - log.time_s[0], T, atol=1e-6)
    np.testing.assert_array_equal(log.columns(["x", "y"]), np.column_stack([X, Y]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("time,x\n", "no rows of numbers"),
        ("time,x\n0,1\n0.1,2\n0.1,3\n0.2,4\n", "line 4 repeats the time 0.1"),
        ("time,x\n0,1\n0.1,2\n0,3\n0.1,4\n", "line 4 goes back.*split=.time"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n", "line 3 has 2 fields.*skip_bad_lines=True"),
        ("a,b\n1,2,5\n3,4,5\n", "line 1 has 2 names.*names="),
        ("a;b\n1,234;1\n2,345;2\n", "line 2.*decimal="),
        ("a;b\n1.234;1\n2.345;2\n", "line 2.*decimal="),
        ("time,x\n5012,1\n5022,2\n5033,3\n", "no unit.*time_unit="),
        ("time,x\n45355.5,1\n45355.500115741,2\n45355.500231481,3\n", "spreadsheet's date"),
        ("time,x\n0,1\n10,2\n20,3\n", "no unit.*time_unit="),
        ("time,x\n2000000000,1\n2000010000,2\n2000020000,3\n", "no unit.*time_unit="),
        ("time,x\n0,1\n,2\n2,3\n", "line 3 has no time.*missing=.drop"),
        ("a,a\n1,2\n3,4\n", "2 columns named 'a'"),
        ("a,b\n1 V,2\n3 mV,4\n", "line 3.*changes its unit"),
        ("time,x\n0,1\n1,2\n".encode("utf-16"), "encoding="),
        ("time,x °C\n0,1\n1,2\n".encode("cp1252"), "encoding="),
    ],
)
def test_a_damaged_or_ambiguous_file_names_the_line_and_the_remedy(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_the_named_options_settle_those_cases(read):
    assert read("a;b\n1,234;1\n2,345;2\n", decimal=",")["a"].tolist() == [1.234, 2.345]
    assert read("a;b\n1,234;1\n2,345;2\n", decimal=".")["a"].tolist() == [1234, 2345]
    assert read("time,x\n5012,1\n5022,2\n5032,3\n", time_unit="ms").dt_s == 0.01
    assert read("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n", skip_bad_lines=True)["a"].tolist() == [1, 6, 9]
    assert read("time,x\n0,1\n1,2\n".encode("utf-16"), encoding="utf-16")["x"].tolist() == [1, 2]


def test_what_the_reader_skips_or_assumes_is_logged(read, caplog):
    assert read("time,x\n0.0,1\n10.0,2\nready\n20.0,3\n").dt_s == 10
    assert "Skipped line 4" in caplog.text and "read as seconds" in caplog.text
    assert read("time,x\n0,1\n10,2\n20,3\n", dt=0.01).dt_s == 0.01


def test_a_value_cut_short_at_the_end_is_dropped(read):
    assert read("a,b\n" + "1,12.75\n" * 20 + "1,1")["b"].tolist() == [12.75] * 20


def test_a_number_that_lost_its_start_is_dropped(read):
    rows = "".join(f"{-43.5 - k / 4:.2f},1\n" for k in range(12))
    assert read(f"91,1\n{rows}7,1\n{rows}")["c1"].max() == -43.5
    assert read(f"0,1\n{rows}")["c1"][0] == read(f"a,b\n91,1\n{rows}")["a"][0] - 91 == 0


def test_vectors_and_shared_labels_become_channels_of_their_own(read):
    log = read("Accel X: 1, Y: 2\nGyro X: 3, Y: 4\nmag: 5, 6\n" * 4)
    assert log.names == ["Accel X", "Accel Y", "Gyro X", "Gyro Y", "mag[0]", "mag[1]"]
    assert log.columns(log.names).tolist() == [[1, 2, 3, 4, 5, 6]] * 4


@pytest.mark.parametrize("form", FORMS)
def test_the_quick_ways_read_what_the_slow_one_does(read, form, monkeypatch):
    monkeypatch.setattr("rigloop.logs.rows.FEWEST_FOR_ARROW", 0)
    monkeypatch.setattr("rigloop.logs.cells.BLOCK_CELLS", 2)
    test_ordinary_forms_need_no_option(read, form)


def test_coarse_stamps_give_the_true_step_and_lost_rows_do_not_stretch_it():
    rows = np.arange(3000)
    assert read_log({"t": np.floor(rows / 0.3) / 1000, "x": rows}).dt_s == pytest.approx(1 / 300, rel=1e-3)
    assert read_log({"t": rows[rows % 10 > 0] / 100, "x": rows[rows % 10 > 0]}).dt_s == 0.01


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("0,1,2\n0.0,0.5,1.5\n0.1,0.25,2.5\n", [1.5, 2.5]),
        (",0,1\n0,0.5,1.5\n1,0.25,2.5\n", [1.5, 2.5]),
        ("0,1,2\n1,1,3\n", [2, 3]),
        ("Spannung\n1,50\n-2,05\n3\n", [1.5, -2.05, 3]),
        ("Starting\n1,50\n2,0\n", [50, 0]),
    ],
)
def test_numbered_headers_and_a_lone_column_of_decimal_commas(read, text, last):
    log = read(text)
    assert log[log.names[-1]].tolist() == last


def test_unix_times_give_a_round_step(read):
    assert read("time,x\n" + "".join(f"1700000000.0{k},1\n" for k in range(9))).dt_s == 0.01


def test_a_temperature_called_t_is_not_the_time(read):
    assert not read("T,p\n20,1\n22,2\n21,3\n").has_time


def test_a_missing_value_is_refused_held_or_dropped(read):
    text = "time,x\n0,1\n1,#DIV/0!\n2,3\n3,4\n"
    with pytest.raises(UserError, match=r"line 3: 'x' is missing.*missing="):
        read(text).columns(["x"])
    assert read(text, missing="hold")["x"].tolist() == [1, 1, 3, 4]
    assert read(text, missing="drop").time_s.tolist() == [0, 2, 3]
    assert read("time,x\n0,1\n,2\n0.2,3\n", missing="drop").notes == (
        "Dropped 1 of 3 rows, which lack a time.",
    )


def test_a_wrong_name_gets_the_nearest(read):
    with pytest.raises(UserError, match="Did you mean 'Speed'"):
        read("Speed (m/s),u\n1,2\n3,4\n").columns(["sped"])


def test_formulas_take_names_with_spaces_and_units(read):
    log = read("time,Goal Pos (m),Pos\n0,5,1\n0.5,5,2\n1,7,4\n", derive=["error=Goal Pos - Pos"])
    assert log["error"].tolist() == log["Goal Pos (m) - Pos"].tolist() == [4, 3, 3]
    assert log.select(["next(Pos) - Pos"]).columns(["next(Pos) - Pos"]).ravel().tolist() == [1, 2]
    assert read("a\n1\n2\n3\n", derive="b=next(a, 2), c=a*pi").columns("bc", slice(1)).tolist() == [
        [3, np.pi]
    ]
    assert "__import__('os').getcwd() + Pos" not in log


def test_the_rate_of_an_angle_is_small_across_half_a_turn():
    log = read_log({"angle": [np.nan, 3.13, -3.13]}, dt=0.01)
    assert log["rate(unwrap(angle))"][2] == pytest.approx(2.32, abs=0.01)


def test_every_container_gives_the_same_log(tmp_path):
    columns = {"time": np.array(T), "x": np.array(X), "y": np.array(Y)}
    frame = pd.DataFrame(columns)
    frame.set_index("time").to_parquet(tmp_path / "log.parquet")
    savemat(tmp_path / "log.mat", columns)
    np.savez(tmp_path / "log.npz", **columns)
    timed = frame.set_index(pd.to_datetime(frame.pop("time"), unit="s"))
    logs = [*read_logs([tmp_path, columns, timed]), read_log(np.array(ROWS), names="time,x,y")]
    assert len(logs) == 6
    for log in logs:
        np.testing.assert_array_equal(log.columns(["time", "x", "y"]), ROWS)
    assert read_log(timed["x"]).columns(["time", "x"]).tolist() == [list(row[:2]) for row in ROWS]
    (tmp_path / "log.parquet").write_bytes(b"PAR1 broken")
    with pytest.raises(UserError, match="cannot be read"):
        read_logs(tmp_path)


def test_a_folder_without_headers_is_read_in_natural_order(tmp_path):
    for number in (1, 2, 10):
        (tmp_path / f"{number}.txt").write_text(
            f"0;{number};9\n" + "".join(f"{k + 1};0;9\n" for k in range(number))
        )
    logs = read_logs(tmp_path, names="time,x,")
    assert [(len(log), log["x"][0], log.names) for log in logs] == [(n + 1, n, ["x"]) for n in (1, 2, 10)]


def test_resampling_keeps_a_slow_wave_and_removes_one_that_would_alias():
    t = np.arange(5000) / 1000
    log = read_log({"time": t, "x": 3 + np.sin(2 * np.pi * 5 * t) + np.sin(2 * np.pi * 93 * t)}, resample=100)
    np.testing.assert_allclose(log["x"][20:-20], 3 + np.sin(2 * np.pi * 5 * log.time_s)[20:-20], atol=0.01)


def test_a_log_past_the_limits_is_refused(read, monkeypatch):
    with pytest.raises(UserError, match="limit is 10,000"):
        read(",".join(["1"] * 10_001) + "\n")
    with pytest.raises(UserError, match="line of over"):
        read("1" * (options.MAX_LINE_CHARACTERS + 1))
    monkeypatch.setattr(options, "MAX_VALUES", 10)
    with pytest.raises(UserError, match="limit is 10"):
        read(CLEAN)


def test_names_stay_text_in_written_csv_and_come_back_whole(tmp_path):
    names = ["=cmd()!A1", "+a", "@b", 'say "hi", twice', "'=x"]
    write_csv(tmp_path / "out.csv", names, np.ones((2, 5)))
    header = next(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert not any(cell[0] in "=+-@" for cell in header)
    assert read_log(tmp_path / "out.csv").names == names


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=8))
def test_written_numbers_read_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    write_csv(path, ["a", "b"], np.array(rows))
    np.testing.assert_array_equal(read_log(path).columns(["a", "b"]), rows)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from([*'012,,;.:\n\n\n\t "-#=a', "time", "1.5", "nan", " -> ", "10:00:00.000"]),
        max_size=40,
    )
)
def test_any_text_gives_a_log_or_a_message(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_text("".join(pieces))
    try:
        log = read_log(path)
    except UserError as error:
        assert "noise.csv" in str(error)
    else:
        assert {len(values) for values in log.channels.values()} == {len(log)}


@pytest.mark.parametrize(
    ("file", "keywords", "rows", "dt_s", "channel", "unit", "first", "last"),
    [
        ("arduino_monitor_timestamps.txt", {}, 308, 0.069, "Current", "mA", 206.2, 205.6),
        ("arduino_servo.csv", {"reflow": True}, 600, 0.1, "enconder", "steps", 0, 318),
        ("cassy_german_semicolon.csv", {}, 709, 0.1, "Weg &b_A1", "rad", -0.02, 0),
        ("cassy_tab_header_block.txt", {}, 6609, 0.1, "Spannung U_B1", "V", 2.58, 2.165),
        ("german_logger_nul_bytes.txt", {}, 2407, 3, "Kanal 7", "mV", 0.968, 0.751),
        (
            "phyphox_pendulum.csv",
            {},
            171,
            0.1,
            "Linear Acceleration x",
            "m/s^2",
            -0.1997231989,
            -0.4323219292,
        ),
        ("plotjuggler_sparse_rows.csv", {}, 4911, 0.00127, "/joint_states/joint0/effort", "", 0, None),
        ("putty_label_value.txt", {"dt": 0.1}, 293, 0.1, "Thrust", "lbs", 0.03, -1.18),
        ("putty_units_inline.log", {"dt": 0.1}, 272, 0.1, "c1", "N", -43.91, 8.03),
        ("scope_picoscope.csv", {}, 7817, 1.28e-6, "Channel A", "V", -0.00045778, 0.02487259),
        ("scope_rigol.csv", {}, 1200, 2e-5, "CH2", "Volt", -3.68, 3.68),
        ("scope_tektronix.CSV", {}, 2500, 4e-5, "CH1", "V", 0.36, 0.36),
        ("serial_space_no_header.txt", {"skip_bad_lines": True, "dt": 1}, 2744, 1, "c1", "", 24.854, None),
    ],
)
def test_real_files(shared, file, keywords, rows, dt_s, channel, unit, first, last):
    log = read_log(shared / "data/formats" / file, **keywords)
    assert (len(log), log.units[channel], log[channel][0]) == (rows, unit, first)
    assert last in (None, log[channel][-1])
    assert median_step_s([log]) == pytest.approx(dt_s, rel=0.01)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("arduino_servo.csv", "line 2.*shifted.*reflow=True"),
        ("serial_space_no_header.txt", "line 761.*skip_bad_lines"),
    ],
)
def test_damaged_real_files(shared, file, message):
    with pytest.raises(UserError, match=message):
        read_log(shared / "data/formats" / file)


def test_sparse_rows_hold_each_topic(shared):
    path = shared / "data/formats/plotjuggler_sparse_rows.csv"
    expected, log = pd.read_csv(path).ffill(limit_area="inside"), read_log(path)
    for name in log.names:
        known = expected[name].notna().to_numpy()
        np.testing.assert_allclose(log[name][known], expected[name][known], rtol=1e-14)
        assert np.isfinite(log[name][~known]).sum() <= 1  # the joints stop 1.2 s before the end


def test_matlab_cells_are_separate_recordings(shared):
    path = shared / "data/multiarm_pendulum/SinglePendulumDataForParameterEstimation.mat"
    logs = read_logs(path, variables="Time_id,Y_id", names="time,angle,speed")
    assert [(len(log), log.dt_s) for log in logs] == [(9167, 0.001)] * 4


def test_inspect_reports_ranges_and_what_looks_wrong(cli, tmp_path):
    t = np.append(np.arange(100), 200 + np.arange(100)) / 100
    table = np.column_stack([t, np.ones(200), (3 * t * 5) % 6.28, np.where(t == 0.5, np.nan, t)])
    write_csv(tmp_path / "log.csv", ["time", "<script>", "angle", "x"], table)
    result = cli("inspect", tmp_path / "log.csv", "--report", tmp_path / "log.html")
    assert (result["rows"], result["dt"], result["channels"]["x"]["max"]) == (200, 0.01, 2.99)
    for part in ("Gaps in time: 1", "'<script>' is constant", "'angle' wraps", "line 52"):
        assert part in " ".join(result["warnings"])
    assert "<script>" not in (tmp_path / "log.html").read_text()


def test_no_page_takes_the_place_of_a_recording_a_pipe_or_a_link(cli, tmp_path):
    (log := tmp_path / "capture").write_text(CLEAN)
    os.mkfifo(tmp_path / "pipe")
    assert "never overwritten" in cli("inspect", log, "--report", log, code=2)["error"]
    assert "a device" in cli("inspect", log, "--report", tmp_path / "pipe", code=2)["error"]
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_csv(tmp_path / "link", ["a"], np.ones((1, 1)))
    assert (tmp_path / "target").read_text() == "a\n1.0\n" and log.read_text() == CLEAN


def test_a_command_without_a_log_option_says_how_to_get_a_plain_log(tmp_path, capsys):
    (tmp_path / "typed.csv").write_text("x [mm],theta,force\n1,0,0\n2,0,1\n3,1,0\n4,4,4,4,4\n")
    rigloop.init(tmp_path, "cartpole")
    with pytest.raises(SystemExit):
        main(
            [
                "design",
                "cartpole",
                "--rig",
                str(tmp_path),
                "--refit",
                str(tmp_path / "typed.csv"),
                "-o",
                str(tmp_path / "c.rlm"),
            ]
        )
    assert "has no --skip-bad-lines: give it to `rigloop inspect" in capsys.readouterr().err
    rigloop.inspect(tmp_path / "typed.csv", dt=0.5, skip_bad_lines=True, output=tmp_path / "plain.csv")
    plain = read_log(tmp_path / "plain.csv")
    assert (plain.dt_s, plain.unit("x"), plain["x"].tolist()) == (0.5, "mm", [1, 2, 3])
    with pytest.raises(UserError, match="never overwritten"):
        rigloop.inspect(tmp_path / "typed.csv", dt=0.5, skip_bad_lines=True, output=tmp_path / "plain.csv")
