"""Check templfit against the reference corpus: python -m validation.corpus --corpus FOLDER [SECTION...]"""

import argparse
import itertools
import sys
import warnings
from pathlib import Path

from tabulate import tabulate

from validation import (
    check_atlas,
    check_awkward,
    check_cms,
    check_datacards,
    check_faults,
    check_peers,
    check_pyhf,
    check_roofit,
    check_root_formats,
    check_root_output,
    check_root_shapes,
    check_rooworkspace,
    check_sensitivity,
    check_spey,
)

SECTIONS = {
    "atlas": check_atlas.published,
    "measurement": check_atlas.measurement,
    "patchset": check_atlas.patchset,
    "traps": check_awkward.traps,
    "pyhf": check_pyhf.through_pyhf,
    "bad-input": check_awkward.bad_input,
    "datacards": check_datacards.cards,
    "combination": check_datacards.combined_with_atlas,
    "xml": check_root_formats.xml,
    "hs3": check_root_formats.hs3,
    "shapes": check_roofit.shapes,
    "unbinned": check_roofit.fits,
    "unbinned-hs3": check_roofit.hs3_fits,
    "rooworkspace": check_rooworkspace.workspaces,
    "cms": check_cms.command_lines,
    "faults": check_faults.faults,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--root", type=Path, help="ROOT's bin folder, for 'root', 'root-output' and 'root-shapes'")
    arguments = parser.parse_args()
    SECTIONS["peers"] = check_peers.peers
    SECTIONS["spey"] = lambda _: check_spey.simplified_likelihoods()
    SECTIONS["sensitivity"] = check_sensitivity.derivatives
    SECTIONS["root"] = lambda corpus: check_root_formats.written_for_root(corpus, arguments.root)
    SECTIONS["root-output"] = lambda _: check_root_output.read_by_root(arguments.root)
    SECTIONS["root-shapes"] = lambda _: check_root_shapes.shapes(arguments.root)
    warnings.simplefilter("ignore")
    table, failures = [], 0
    for section in arguments.sections:
        for case, group in itertools.groupby(SECTIONS[section](arguments.corpus.resolve()), lambda row: row.case):
            rows = list(group)
            worst, failed = max(rows, key=lambda row: row.used), [row.what for row in rows if row.used > 1]
            verdict = "FAILED: " + ", ".join(failed) if failed else "ok"
            table.append([section, case, len(rows), f"{worst.used:.2g} ({worst.what})" if worst.used else "", verdict])
            failures += bool(failed)
    print(tabulate(table, ["section", "case", "checks", "most of a tolerance used", ""]))
    print(f"\n{len(table) - failures} cases agree, {failures} do not")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
