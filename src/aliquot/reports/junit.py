"""Renders `junit.xml`, with a suite for each cluster. Untested is an error, so that no CI shows it as green."""

from collections import Counter
from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aliquot.reports.fleet import area_of
from aliquot.reports.text import one_line, printable
from aliquot.suite.outcomes import Outcome
from aliquot.suite.runner import summary
from aliquot.suite.runner.report import problems_in
from aliquot.util.trees import Tree

_TAGS = {
    Outcome.FAILED: "failure",
    Outcome.UNTESTED: "error",
    Outcome.KNOWN_LIMIT: "skipped",
    Outcome.NOT_APPLICABLE: "skipped",
}


def render(fleet: Tree) -> str:
    root = Element("testsuites", name="aliquot conformance")
    root.extend([_suite(cluster) for cluster in fleet["clusters"]])
    _count(root)
    indent(root)
    return printable(f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n')


def _suite(cluster: Tree) -> Element:
    report, name = cluster["report"], cluster["cluster"]
    seconds = datetime.fromisoformat(report["finished"]) - datetime.fromisoformat(report["started"])
    suite = Element(
        "testsuite", name=name, timestamp=report["started"][:19], time=f"{seconds.total_seconds():g}"
    )
    properties = SubElement(suite, "properties")
    facts = {key: report[key] for key in ("verdict", "hardware", "mode", "pins")}
    facts |= {key: report["scope"][key] for key in ("profile", "selection", "enforcement_proved")}
    if coverage := report.get("coverage"):
        pods = coverage["uncapped_pods"]
        facts |= {"fractions": coverage["fractions"], "fractions_covered": coverage["covered"]}
        facts["uncapped_pods"] = None if pods is None else len(pods)
    facts |= {f"skipped.{pattern}": reason for pattern, reason in report.get("skipped", {}).items()}
    for key, value in facts.items():
        if value is not None:
            SubElement(properties, "property", name=key, value=str(value))
    findings = {check: finding for finding in cluster["findings"] for check in finding["checks"]}
    for check in report["checks"]:
        case = SubElement(suite, "testcase", classname=f"{name}.{area_of(check)}", name=check["id"])
        if tag := _TAGS.get(check["outcome"]):
            _result(case, tag, check["outcome"], check["message"], findings.get(check["id"]))
    # The verdict is a case too: a problem outside any check, or a run with no check, must not pass.
    case = SubElement(suite, "testcase", classname=name, name="verdict")
    if report["verdict"] != "conformant":
        tag = "failure" if report["verdict"] == "violated" else "error"
        problems = (summary.with_next_step(each.message, each.next_step) for each in problems_in(report))
        _result(case, tag, report["verdict"], "\n".join([summary.headline(report), *problems]), None)
    SubElement(suite, "system-out").text = summary.render(report)
    _count(suite)
    return suite


def _result(case: Element, tag: str, kind: str, message: str, finding: Tree | None) -> None:
    result = SubElement(case, tag, message=one_line(f"{kind}: {message}" if tag == "skipped" else message))
    if tag != "skipped":
        result.set("type", str(kind))
        result.text = message
    if finding:
        details = {
            "Severity": finding.get("severity"),
            "Cause": finding.get("cause", {}).get("title"),
            "Next step": finding["next_step"],
            "Rerun": finding["rerun"],
        }
        result.text = "\n".join(
            [finding["seen"], *(f"{label}: {text}" for label, text in details.items() if text)]
        )


def _count(parent: Element) -> None:
    tags = Counter(element.tag for element in parent.iter())
    names = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    parent.attrib |= {name: str(tags[tag]) for name, tag in names.items()}
