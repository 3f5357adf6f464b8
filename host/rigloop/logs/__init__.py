"""Recordings of named channels, from files as people save them, DataFrames or arrays."""

from rigloop.logs.log import Log, sources_of
from rigloop.logs.options import LogKeywords, LogOptions, spell_out
from rigloop.logs.read import Source, Sources, read_log, read_logs
from rigloop.logs.write import write_csv

__all__ = [
    "Log",
    "LogKeywords",
    "LogOptions",
    "Source",
    "Sources",
    "read_log",
    "read_logs",
    "sources_of",
    "spell_out",
    "write_csv",
]
