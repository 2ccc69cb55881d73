"""MarkovChainMC and BayesianSimple: the same posterior."""

from dataclasses import dataclass

import templfit
from templfit.cli.cms.arguments import option
from templfit.cli.cms.job import Job, Method
from templfit.cli.cms.values import integer
from templfit.likelihood.data import Data

_FEWEST_CHAINS = 4


@dataclass(frozen=True, kw_only=True)
class BayesianSimple(Method):
    chains: int = option("--tries", read=integer(1), default=10)

    def run_on(self, job: Job, data: Data) -> None:
        options = job.options
        chains = max(self.chains, _FEWEST_CHAINS)
        priors = {job.poi: options.prior}
        result = templfit.posterior(
            job.model, job.poi, data=data, cl=options.cl, priors=priors, chains=chains, seed=options.seed
        )
        limit = result.parameters[job.poi]["upper_limit"]
        error = result.parameters[job.poi]["limit_error"]
        job.add_row(limit=limit, error=error)
        line = f"Limit: {job.poi} < {limit:g} +/- {error:g} @ {100 * options.cl:g}% credibility ({chains} tries)"
        job.say(f" -- {options.method} -- ", line)


@dataclass(frozen=True, kw_only=True)
class MarkovChainMC(BayesianSimple):
    accepted = """
        --iteration/-i= --burnInSteps/-b= --burnInFraction= --adaptiveBurnIn= --proposal= --runMinos --noReset
        --updateHint --updateProposalParams= --propHelperWidthRangeDivisor= --alwaysStepPOI=
        --propHelperUniformFraction= --debugProposal= --truncatedMeanFraction= --adaptiveTruncation=
        --hintSafetyFactor= --mergeChains
    """
    refused = "--cropNSigmas --saveChain --noSlimChain --readChains --discreteModelPoints"
