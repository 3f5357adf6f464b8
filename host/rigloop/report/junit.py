"""Test results as JUnit XML, which CI services display."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ElementTree, SubElement

from rigloop.files import JUNIT, PathLike, writing


@dataclass(frozen=True)
class Case:
    name: str
    passed: bool
    detail: str


def write_junit(path: PathLike, title: str, cases: Sequence[Case]) -> None:
    failures = sum(not case.passed for case in cases)
    suite = Element("testsuite", name=title, tests=str(len(cases)), failures=str(failures), errors="0")
    for case in cases:
        element = SubElement(suite, "testcase", classname=title, name=case.name)
        SubElement(element, "system-out" if case.passed else "failure").text = case.detail
    with writing(path, JUNIT) as temporary:
        ElementTree(suite).write(temporary, encoding="utf-8", xml_declaration=True)
