"""Run with ROOT's own Python. Each line of input is a task as JSON, and gets one line of JSON in answer."""

import itertools
import json
import sys
import time

import numpy as np
import ROOT

ANSWER = "answer: "  # RooFit prints too.
_BIN_PRECISION = 1e-4  # of the integrals over bins


def declare(case):
    space = ROOT.RooWorkspace()
    for statement in case["declaration"].split():
        if not space.factory(statement):
            raise ValueError(f"RooFit refuses {statement}")
    first = space[case["observables"][0]]
    if case["cache_bins"]:
        first.setBins(case["cache_bins"], "cache")
    if case["bins"]:
        first.setBins(case["bins"])
    return space


def data_of(case, space, columns):
    observables = [space[name] for name in case["observables"]]
    for item in observables:
        if item.InheritsFrom("RooCategory"):
            columns[item.GetName()] = columns[item.GetName()].astype(np.int32)
    data = ROOT.RooDataSet.from_numpy(columns, observables, weight_name="weight" if case["weight"] else None)
    return data.binnedClone() if case["bins"] else data


def options_of(case, space):
    options = {"PrintLevel": -1, "Save": True}
    boxes = list(itertools.product(*case["ranges"].values())) if case["ranges"] else []
    for number, spans in enumerate(boxes):
        for name, span in zip(case["ranges"], spans, strict=True):
            space[name].setRange(f"box{number}", *span)
    if boxes:
        options["Range"] = ",".join(f"box{number}" for number in range(len(boxes)))
    if case["conditional"]:
        options["ConditionalObservables"] = {space[name] for name in case["conditional"]}
    if case["constraints"]:
        options["ExternalConstraints"] = {space[name] for name in case["constraints"]}
    if case["weight"]:
        options["AsymptoticError"] = True
    if case["bins"]:
        options["IntegrateBins"] = _BIN_PRECISION
    if case["chi2"]:
        options["DataError"] = "SumW2"
    return options


def fit(case, path):
    columns = dict(np.load(path))
    start = time.process_time()
    space = declare(case)
    options = options_of(case, space)
    data = data_of(case, space, columns)
    declaring = time.process_time() - start
    fit_to = space["model"].chi2FitTo if case["chi2"] else space["model"].fitTo
    start = time.process_time()
    result = fit_to(data, **options)
    fitting = time.process_time() - start
    found = {item.GetName(): [item.getVal(), item.getError()] for item in result.floatParsFinal()}
    return {"declaring": declaring, "fitting": fitting, "found": found}


def study(case, toys):
    start = time.process_time()
    space = declare(case)
    declaring = time.process_time() - start
    pdf = space["model"]
    manager = ROOT.RooMCStudy(
        pdf,
        {space[name] for name in case["observables"]},
        Silence=True,
        Extended=pdf.canBeExtended(),
        FitOptions={"PrintLevel": -1},
    )
    manager.generateAndFit(toys, case["events"])
    fitting = time.process_time() - start - declaring
    fits = manager.fitParDataSet()
    free = [item.GetName() for item in pdf.getVariables() if fits.get().find(f"{item.GetName()}pull")]
    found = {name: [fits.mean(fits.get()[name]), fits.sigma(fits.get()[name])] for name in free}
    return {"declaring": declaring, "fitting": fitting, "found": found}


def main():
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    for line in sys.stdin:
        task = json.loads(line)
        answer = study(task["case"], task["toys"]) if "toys" in task else fit(task["case"], task["path"])
        print(f"\n{ANSWER}{json.dumps(answer)}", flush=True)


if __name__ == "__main__":
    main()
