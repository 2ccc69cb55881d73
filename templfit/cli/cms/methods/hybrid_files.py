"""The tests that HybridNew saves and reads: each is a text with a name of its own, so that hadd keeps them all."""

from dataclasses import replace

from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.base.files import read_bytes
from templfit.cli.cms.datasets import TOYS_FOLDER
from templfit.cli.cms.job import Job
from templfit.formats.rootoutput.read import read_texts
from templfit.formats.rootoutput.values import Text
from templfit.infer.feldman_cousins import FeldmanCousinsResult
from templfit.infer.hypotest import ToyHypotestResult
from templfit.infer.significance import ToySignificanceResult

Test = ToyHypotestResult | ToySignificanceResult | FeldmanCousinsResult


def _prefix(job: Job) -> str:
    return f"HypoTestResult_mh{job.options.mass:g}_{job.poi}"


def store_test(job: Job, test: Test, value: float) -> None:
    """It is marked with the input's digest, since the jobs of one grid may differ in their ranges."""
    document = replace(test, origin=job.original.workspace.digest).to_dict()
    name = f"{_prefix(job)}{value:.12g}_{job.options.seed}"
    job.contents[f"{TOYS_FOLDER}/{name}"] = Text(jsontext.compact(document).decode())


def read_tests(job: Job, path: str) -> list[Test]:
    from templfit.infer.saved import result_from

    texts = read_texts(read_bytes(path), path, TOYS_FOLDER)
    results = [result_from(jsontext.parse(texts[name], path), path) for name in texts if name.startswith(_prefix(job))]
    tests = [result for result in results if isinstance(result, Test)]
    if not tests:
        wanted = f"{job.poi} at the mass {job.options.mass:g}"
        raise InputError(f"{path}: it has no test of {wanted} from templfit's --saveHybridResult")
    return tests
