"""The long parts of the page's text. For a large model they take as long as several figures."""

from functools import cache
from typing import NamedTuple

import jinja2

from templfit.base.errors import counted
from templfit.base.tables import Table, cell
from templfit.edit.lint import MILD_KINDS, CheckResult
from templfit.infer.survey import Survey
from templfit.report import structure
from templfit.report.numbers import parameter_table, yield_tables

MAX_ROWS = 5000  # of a table
_MOST_FINDING_GROUPS = 50  # of one kind


class Texts(NamedTuple):
    """All but the digest are markup, which the page does not escape again."""

    digest: str
    yields: str
    parameters: str
    findings: str
    structure: str


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("templfit.report", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = cell
    environment.filters["counted"] = counted
    return environment


def _finding_tables(findings: CheckResult) -> list[tuple[Table, bool]]:
    """Each with whether it starts unfolded."""
    kinds = dict.fromkeys(group.kind for group in findings.groups)
    tables = findings.tables_by_kind(_MOST_FINDING_GROUPS)
    return [(table, kind not in MILD_KINDS) for kind, table in zip(kinds, tables, strict=True)]


def texts(survey: Survey) -> Texts:
    workspace = survey.workspace
    macros = vars(template("parts.html").make_module({"most_rows": MAX_ROWS}))
    return Texts(
        digest=workspace.digest(),
        yields=macros["yield_tables"](yield_tables(survey)),
        parameters=macros["table"](parameter_table(survey), "parameter-table"),
        findings=macros["finding_tables"](_finding_tables(survey.findings)),
        structure=macros["structure"](structure.diagram(workspace), structure.matrices(workspace)),
    )
