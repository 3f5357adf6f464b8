"""LabVIEW's measurement files, through lvm_read. They are text, and are known by their first line."""

from dataclasses import replace
from typing import Any

import numpy as np

from rigloop.logs.streams import Stream, merged
from rigloop.logs.table import Column, Table, one_kind
from rigloop_codegen.errors import UserError

TITLE = "labview measurement"
KEYWORDS = "***End_of_Header*** Channels Comment Decimal_Separator Delta_X No X0 X_Columns X_Value"
SPELLINGS = {word.lower(): word for word in [*KEYWORDS.split(), "Y_Unit_Label"]}


def read_lvm(source: str, lines: list[str]) -> list[Table]:
    """A segment that goes on where the last one ended belongs to its recording."""
    import lvm_read

    separator = lines[0][len(TITLE) :][:1] or "\t"
    # The library starts a segment at each blank line, which only the line before "Channels" should be.
    kept = []
    for line in lines[1:]:
        if line[:1].isalpha() or line[:1] == "*":
            line = separator.join(SPELLINGS.get(field.lower(), field) for field in line.split(separator))
        kept += ["\n"] * line.startswith(f"Channels{separator}")
        kept += [line + "\n"] * bool(line.strip(f" {separator}"))
    try:
        file = lvm_read.read_lines(kept, separator)
        segments = [_segment(source, file[k]) for k in range(file["Segments"])]
    except (LookupError, SyntaxError, ValueError) as error:
        raise UserError(f"{source} cannot be read as a LabVIEW file ({error}). Save it again.") from error
    runs = [segments[:1]]
    for segment in segments[1:]:
        if segment.columns[0].values[0] <= runs[-1][-1].columns[0].values[-1]:
            runs.append([])
        runs[-1].append(segment)
    return [_joined(one_kind(source, run, [])) for run in runs]


def _segment(source: str, segment: dict[str, Any]) -> Table:
    """The header has a field for each column after the first."""
    names, data = segment["Channel names"], segment["data"]
    if names[0] != "X_Value":
        names = ["X_Value", *names]
        data = np.column_stack([np.full(len(data), np.nan), data])
    units = dict(enumerate(segment.get("Y_Unit_Label", []), 1))
    streams = []
    for i, (name, values) in enumerate(zip(names, data.T, strict=False)):
        if name == "X_Value":
            stamps_s = values
        elif name != "Comment":
            if np.isnan(data[:, 0]).all():
                stamps_s = segment["X0"][i - 1] + segment["Delta_X"][i - 1] * np.arange(len(values))
            rows = len(values) - int(np.isnan(values[::-1]).argmin())
            streams.append(Stream(stamps_s[:rows], [Column(name, values[:rows], units.get(i, ""))]))
    return merged(source, streams)


def _joined(tables: list[Table]) -> Table:
    columns = zip(*(table.columns for table in tables), strict=True)
    joined = [replace(parts[0], values=np.concatenate([part.values for part in parts])) for parts in columns]
    return replace(tables[0], columns=joined)
