"""The same two channels in each kind of file, written by that kind's own library where there is one."""

import json
import struct

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import matlab, savemat

import rigloop
from rigloop import UserError, read_log, read_logs

T = np.arange(40) / 100
A = np.round(1.234 + np.sin(9 * T), 3)
B = np.round(3 * np.cos(7 * T), 3)
ROWS = list(zip(T.tolist(), A.tolist(), B.tolist(), strict=True))
EPOCH_NS = 1_700_000_000 * 10**9


def check(log, a="a", b="b", only=True):
    assert log.dt_s == 0.01
    assert_allclose(log[a], A, atol=1e-6)
    assert_allclose(log[b], B, atol=1e-6)
    assert not only or set(log.names) == {a, b}


def rows(form):
    return "".join(form.format(t=t, ms=round(1000 * t), ns=round(1e9 * t), a=a, b=b) for t, a, b in ROWS)


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="log.txt", **keywords):
        (tmp_path / name).write_bytes(text.encode())
        return read_log(tmp_path / name, **keywords)

    return read_text


@pytest.mark.parametrize(
    ("file", "dt_s"),
    [
        ("records.json", 0.005),
        ("row-per-joint.csv", 0.05),
        ("labview.lvm", 0.001),
        ("teleplot.txt", 0.01),
        ("sheet.xlsx", 0.01),
        ("with-object.mat", None),
    ],
)
def test_the_shared_cases(shared, file, dt_s):
    log = read_log(shared / "cases" / file)
    assert len(log) == 100 and (log.dt_s if dt_s else None) == dt_s
    assert_allclose(log.columns(log.names).mean(axis=0), [0.084512, 0.224555], atol=1e-6)


def lvm(x_columns, header, form):
    return (
        f"LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t.\nX_Columns\t{x_columns}\n"
        f"***End_of_Header***\t\n\t\nChannels\t2\t\t\nY_Unit_Label\tVolts\tg\t\nX0\t0.0E+0\t0.0E+0\t\n"
        f"Delta_X\t0.01\t0.01\t\n***End_of_Header***\t\t\t\nX_Value\t{header}\tComment\n" + rows(form)
    )


LVM = lvm("No", "a\tb", "\t{a}\t{b}\n")
RECORDS = [{"time": t, "a": a, "b": b} for t, a, b in ROWS]
LONG = "time,name,position\n" + rows("{t},a,{a}\n{t},b,{b}\n")
TEXTS = {
    "LabVIEW": LVM,
    "LabVIEW with decimal commas": LVM.replace(".", ","),
    "LabVIEW with commas": LVM.replace("\t", ",").replace("Tab", "Comma"),
    "LabVIEW in lower case": LVM.lower(),
    "LabVIEW with one X": lvm("One", "a\tb", "{t}\t{a}\t{b}\n"),
    "LabVIEW with an X each": lvm("Multi", "a\tX_Value\tb", "{t}\t{a}\t{t}\t{b}\n"),
    "Teleplot": rows(">a:{ms}:{a}§rad|g\n>b:{ms}:{b}\n") + "done\n",
    "Teleplot without times": rows(">time:{t}\n>a:{a}\n>b:{b}\n"),
    "Teleplot with a clock for each line": rows(">a:{ms}0:{a}\n>b:{ms}1:{b}\n")
    .replace("0:", ".0:")
    .replace("1:", ".9:"),
    "JSON records": json.dumps(RECORDS, indent=2),
    "JSON records in an object": json.dumps({"load": 3, "run": {"rows": RECORDS}}),
    "JSON lines": "".join(json.dumps({**each, "mode": "on", "z": None}) + "\n" for each in RECORDS) + '{"ti',
    "JSON columns": json.dumps({"dt": 0.01, "legend": ["a", "b"], "a": A.tolist(), "b": B.tolist()}),
    "JSON from pandas": pd.DataFrame(RECORDS).to_json(),
    "JSON from pandas, split": pd.DataFrame(RECORDS).to_json(orient="split"),
    "a row for each joint": LONG,
    "with semicolons": LONG.replace(",", ";").replace(".", ","),
    "with spaces and capitals": LONG.replace(",", " ").replace("time name", "TIME NAME"),
    "with the label first": "Gelenk\tmillis\tWert\n" + rows("a\t{ms}\t{a}\nb\t{ms}\t{b}\n"),
    "one signal after the other": "time,variable,value\n" + rows("{t},a,{a}\n") + rows("{t},b,{b}\n"),
    "with units": "time,signal,value,unit\n" + rows("{t},a,{a},rad\n{t},b,{b},V\n"),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", TEXTS)
def test_text_forms(read, form, line_end):
    check(read(TEXTS[form].replace("\n", line_end)))


def test_labview_segments_that_follow_on_are_one_recording(read):
    head, body = LVM.split("\t\nChannels")
    later = "\t\nChannels" + body.replace("0.0E+0", "0.4")
    log = read(head + "\t\nChannels" + body + later, "LOG.LVM")
    assert (len(log), log.dt_s, log.units) == (80, 0.01, {"a": "Volts", "b": "g"})


def test_long_tables(read):
    check(read(LONG, time="none", dt=0.01), only=False)
    check(read("t,id,q,v\n" + rows("{t},1,{a},0\n{t},2,0,{b}\n")), "id1.q", "id2.v", only=False)
    numbered = "time,leg,q\n" + rows("{t},1,{a}\n{t},2,{b}\n")
    with pytest.raises(UserError, match="name it with pivot="):
        read(numbered)
    check(read(numbered, pivot="leg"), "leg1", "leg2")
    modes = "time,mode,a,b\n" + "".join(f"{t},{'up' if b > 0 else 'down'},{a},{b}\n" for t, a, b in ROWS)
    check(read(modes))


TWIST = "linear: \n  x: {a}\n  y: 1e-05\nangular: \n  x: {b}\n  y: 0.0\n"
HEADER = "header: \n  seq: 7\n  stamp: \n    secs: 1700000000\n    nsecs: {ns:9}\n  frame_id: ''\n"


def test_nested_labels_stay_apart(read):
    log = read("  y: 0.0\n---\n" + rows(HEADER + TWIST + "---\n") + "header: \n  seq: 8")
    check(log, "linear.x", "angular.x", only=False)
    assert (log["linear.y"] == 1e-5).all() and len(log.names) == 4
    check(read(rows(TWIST), dt=0.01), "linear.x", "angular.x", only=False)
    joints = HEADER + "name:\n- hip\n- knee\nposition:\n- {a}\n- {b}\neffort: []\n---\n"
    check(read(rows(joints)), "hip.position", "knee.position")
    nested = rows('{{"t": {t}, "acc": {{"x": {a}}}, "gyro": {{"x": {b}}}}}\n')
    check(read(nested), "acc.x", "gyro.x")


def test_damaged_files_are_named(read):
    for name in ("log.json", "log.xlsx", "log.h5", "log.mat", "log.bag", "log.mcap", "log.ulg", "log.tdms"):
        with pytest.raises(UserError, match=name):
            read(json.dumps(RECORDS)[:-9], name)


@pytest.mark.parametrize("name", ["book.xlsx", "book.ods"])
def test_workbooks(tmp_path, name):
    table = pd.DataFrame([["Run 7", None, None], ["Time", "a", "b"], ["s", "rad", "V"], *ROWS])
    with pd.ExcelWriter(tmp_path / name) as book:
        pd.DataFrame([["Notes, in words"]]).to_excel(book, sheet_name="notes", header=False, index=False)
        table.to_excel(book, sheet_name="run", header=False, index=False, startrow=1, startcol=2)
        pd.DataFrame({"mass": [1, 2]}).to_excel(book, sheet_name="parts", index=False)
    with pytest.raises(UserError, match="run, parts"):
        read_log(tmp_path / name)
    log = read_log((tmp_path / name).rename(tmp_path / name.upper()), variables="run")
    check(log)
    assert log.units == {"a": "rad", "b": "V"}


def test_hdf5_and_matlab_7_3(tmp_path):
    import h5py

    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.attrs["fs"] = 100
        file["run/a"], file["run/b"], file["other"] = A, B, np.ones(3)
        file["run/a"].attrs["units"] = "rad"
    log = read_log(tmp_path / "log.h5", variables="run")
    check(log, "run.a", "run.b")
    assert log.units["run.a"] == "rad"

    with h5py.File(tmp_path / "log.mat", "w", userblock_size=512) as file:
        file["Y"], file["Ts"], file["summary"] = np.array([A, B]), [[0.01]], np.ones((6, 1), "u4")
        file["title"] = np.array([[104], [105]], "u2")
        file["title"].attrs["MATLAB_class"] = np.bytes_("char")
        file["summary"].attrs.update(MATLAB_class=np.bytes_("table"), MATLAB_object_decode=3)
    with (tmp_path / "log.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    check(read_log(tmp_path / "log.mat"), "Y[0]", "Y[1]")


def test_iddata(tmp_path):
    def cell(*items):
        return np.fromiter(items, object, len(items))

    fields = {
        "Domain": "Time",
        "OutputData": cell(B[:, None], B[:9, None]),
        "OutputName": cell("b"),
        "OutputUnit": cell("rad"),
        "InputData": cell(A[:, None], A[:9, None]),
        "InputName": cell(""),
        "Ts": cell(10.0, 10.0),
        "TimeUnit": "milliseconds",
    }
    record = np.empty((1, 1), [(name, object) for name in fields])
    record[0, 0] = tuple(fields.values())
    savemat(tmp_path / "z.mat", {"z": matlab.MatlabObject(record, "iddata")})
    first, second = read_logs(tmp_path / "z.mat")
    check(first, "u1")
    assert len(second) == 9 and first.units["b"] == "rad"


def test_tdms(tmp_path):
    from nptdms import ChannelObject, TdmsWriter

    timing = {"wf_increment": 0.01, "unit_string": "V"}
    with TdmsWriter(tmp_path / "log.tdms") as file:
        for part in (slice(25), slice(25, None)):
            file.write_segment([ChannelObject("run", n, x[part], timing) for n, x in (("a", A), ("b", B))])
    check(read_log(tmp_path / "log.tdms"))


def test_ulog(tmp_path):
    def message(kind, body):
        return struct.pack("<Hc", len(body), kind) + body

    parts = [b"ULog\x01\x12\x35\x01" + bytes(8), message(b"F", b"rates:uint64_t timestamp;float[2] xy;")]
    parts.append(message(b"A", struct.pack("<BH", 0, 0) + b"rates"))
    parts += [message(b"D", struct.pack("<HQff", 0, round(1e6 * t) + 5000, a, b)) for t, a, b in ROWS]
    (tmp_path / "log.ulg").write_bytes(b"".join(parts))
    check(read_log(tmp_path / "log.ulg"), "rates/xy[0]", "rates/xy[1]")


@pytest.mark.parametrize("kind", ["ros1", "SQLITE3", "MCAP"])
def test_ros_bags(tmp_path, kind):
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    is_old = kind == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if is_old else Stores.ROS2_JAZZY)
    serialise = store.serialize_ros1 if is_old else store.serialize_cdr
    types = {name.rpartition("/")[2]: each for name, each in store.types.items()}
    path = tmp_path / ("run.bag" if is_old else "run")
    plugin = is_old or rosbag2.StoragePlugin[kind]
    with rosbag1.Writer(path) if is_old else rosbag2.Writer(path, version=9, storage_plugin=plugin) as bag:
        joints = bag.add_connection("/joints", "sensor_msgs/msg/JointState", typestore=store)
        drive = bag.add_connection("/drive", "std_msgs/msg/Float64", typestore=store)
        for k, (_, a, b) in enumerate(ROWS):
            header = types["Header"](
                *[k] * is_old, store.types["builtin_interfaces/msg/Time"](5, k * 10**7), ""
            )
            order = slice(None, None, 1 - 2 * (k % 2))
            empty = np.empty(0)
            state = types["JointState"](header, ["hip", "knee"][order], np.array([a, b][order]), empty, empty)
            bag.write(joints, EPOCH_NS + k * 10**7, serialise(state, joints.msgtype))
            if k < 30 and k % 2 == 0:
                bag.write(drive, EPOCH_NS + k * 10**7 + 10**5, serialise(types["Float64"](k), drive.msgtype))
    for source in [path, *([] if is_old else path.glob("run*"))]:
        log = read_log(source)
        check(log, "/joints/hip/position", "/joints/knee/position", only=False)
        assert_allclose(log["/drive/data"], [k - k % 2 if k < 30 else np.nan for k in range(40)])
        assert len(log.names) == 3
    assert read_log(path, variables="/joints").time_s[0] == 5


def test_mcap_of_json_and_protobuf(tmp_path):
    from google.protobuf.wrappers_pb2 import DoubleValue
    from mcap.writer import Writer
    from mcap_protobuf.writer import Writer as ProtobufWriter

    with (tmp_path / "json.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel("arm", "json", 0)
        for k, (_, a, b) in enumerate(ROWS):
            writer.add_message(channel, k * 10**7, json.dumps({"a": a, "b": b}).encode(), 0)
        writer.finish()
    check(read_log(tmp_path / "json.mcap"), "arm/a", "arm/b")
    with ProtobufWriter(str(tmp_path / "proto.mcap")) as writer:
        for k, (_, a, b) in enumerate(ROWS):
            writer.write_message("a", DoubleValue(value=a), k * 10**7)
            writer.write_message("b", DoubleValue(value=b), k * 10**7)
    check(read_log(tmp_path / "proto.mcap"), "a/value", "b/value")


@pytest.mark.parametrize("offset_s", [0, 0.005])
@pytest.mark.parametrize("topic", ["u", "y", "other"])
@pytest.mark.parametrize("live", [range(600, 1000), range(400)], ids=["starts late", "stops early"])
def test_a_sparse_channel_that_covers_part_of_a_log(read, live, topic, offset_s):
    from scipy.signal import lfilter

    u = np.repeat(np.random.default_rng(0).normal(size=100), 10)
    y = lfilter([0, 0.1], [1, -0.95], u)

    def gain(spans):
        lines = ["__time,u,y,other"]
        for k in range(1000):
            other = k if k in spans["other"] else ""
            lines += [f"{k / 100},{u[k]},,"] * (k in spans["u"])
            lines += [f"{k / 100 + offset_s},,{y[k]},{other}"] * (k in spans["y"])
        model = rigloop.fit(read("\n".join(lines) + "\n"), inputs="u", outputs="y", model="arx")
        return model.simulate(np.ones((1000, 1)))[-1, 0]

    whole = dict.fromkeys(["u", "y", "other"], range(1000))
    assert gain(whole | {topic: live}) == pytest.approx(gain(whole), rel=0.01)
