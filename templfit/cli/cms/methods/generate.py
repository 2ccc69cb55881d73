"""GenerateOnly."""

from dataclasses import dataclass

from templfit.cli.cms.job import Job, Method
from templfit.likelihood.data import Data


@dataclass(frozen=True, kw_only=True)
class GenerateOnly(Method):
    floats_poi = False

    def run_on(self, job: Job, data: Data) -> None:
        """It adds no row of its own."""
