"""Significance."""

from dataclasses import dataclass

import templfit
from templfit.cli.cms.arguments import option, switch
from templfit.cli.cms.job import Job, Method
from templfit.cli.cms.values import boolean
from templfit.likelihood.data import Data


@dataclass(frozen=True, kw_only=True)
class Significance(Method):
    wants_p_value: bool = switch("--pvalue")
    is_uncapped: bool = option("--uncapped", read=boolean, default=False)

    accepted = """
        --tries= --maxTries= --maxRelDeviation= --maxOutlierFraction= --maxOutliers= --preFit --usePLC --useMinos
        --bruteForce --setBruteForceAlgo= --scanPoints= --setBruteForceTypeAndAlgo= --setBruteForceTolerance=
    """
    refused = "--signalForSignificance --plot"

    def run_on(self, job: Job, data: Data) -> None:
        result = templfit.significance(job.model, data=data, poi=job.poi, uncapped=self.is_uncapped)
        job.add_row(limit=result.p0 if self.wants_p_value else result.z)
        if self.wants_p_value:
            lines = [f"p-value of background: {result.p0:g}", f"       (Significance = {result.z:g})"]
        else:
            lines = [f"Significance: {result.z:g}"]
        job.say(" -- Significance -- ", *lines)
