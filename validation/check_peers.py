"""Yields against cabinetry and toys against pyhf. These need the extra 'peers', and take a few minutes."""

import numpy as np

import templfit
from validation.common import atlas_workspace, close


def peers(corpus):
    yield from _yields("valid.json", templfit.load(corpus / "bad-input" / "valid.json"))
    yield from _yields("sbottomB", atlas_workspace(corpus / "atlas" / "sbottomB"))
    yield from _toys("valid.json", templfit.load(corpus / "bad-input" / "valid.json"), 2.0)


def _yields(case, workspace):
    """cabinetry gets our best fit and covariance."""
    import cabinetry
    import pyhf

    model, theirs = workspace.model(), pyhf.Workspace(workspace.to_dict()).model()
    fit, labels = templfit.fit(model), theirs.config.par_names
    errors = np.nan_to_num([fit.errors[label] for label in labels])
    values, correlation = np.array([fit.values[label] for label in labels]), np.nan_to_num(fit.correlation.of(labels))
    prediction = cabinetry.model_utils.prediction(
        theirs, fit_results=cabinetry.fit.FitResults(values, errors, labels, correlation, 0.0)
    )
    for method, tolerance in (("shifted", 1e-6), ("linear", 0.05)) if case == "valid.json" else (("shifted", 1e-6),):
        ours = templfit.yields(model, method=method)
        for c, channel in enumerate(theirs.config.channels):
            present = {row["name"] for row in ours.channel(channel)["rows"]}
            for s, name in enumerate([*theirs.config.samples, "total"]):
                if name in present:
                    row = ours.row(channel, name)
                    wanted = [*prediction.total_stdev_model_bins[c][s], prediction.total_stdev_model_channels[c][s]]
                    yield close(case, f"{method} errors", [*row["errors"], row["total_error"]], wanted, tolerance, 1e-9)
            yield close(case, "yields", ours.row(channel)["values"], np.sum(prediction.model_yields[c], axis=0), 1e-9)


def _toys(case, workspace, value, toys=500):
    import pyhf

    theirs = pyhf.Workspace(workspace.to_dict())
    model = theirs.model()
    np.random.seed(1)  # pyhf draws from NumPy's global generator.
    calculator = pyhf.infer.calculators.ToyCalculator(theirs.data(model), model, ntoys=toys, track_progress=False)
    both, alone, _ = map(float, calculator.pvalues(calculator.teststatistic(value), *calculator.distributions(value)))
    ours = templfit.hypotest(workspace.model(), value, toys=40_000)
    for name, found, error, wanted in (
        ("CLs+b", ours.clsb, ours.clsb_error, both),
        ("CLb", ours.clb, ours.clb_error, alone),
    ):
        yield close(
            case, f"toy {name}", found, wanted, absolute=3 * np.hypot(error, np.sqrt(found * (1 - found) / toys))
        )
