"""The flags that all methods of `combine` share, and the names of files that follow from them."""

from dataclasses import dataclass
from pathlib import Path

from templfit.cli.cms.arguments import Options, option, repeated, switch
from templfit.cli.cms.values import Assignment, Range, assignments, boolean, integer, keyword, names, number, ranges

DEFAULT_METHOD = "AsymptoticLimits"
OBSERVED_DATA = "data_obs"
ASIMOV = -1  # as a number of toys
RANDOM_SEED = -1
_DEFAULT_SEED = 123456


@dataclass(frozen=True, kw_only=True)
class Common(Options):
    method: str = option("--method", "-M", default=DEFAULT_METHOD)
    name: str = option("--name", "-n", default="Test")
    mass: float = option("--mass", "-m", read=number, default=120.0)
    seed: int = option("--seed", "-s", read=integer(RANDOM_SEED), default=_DEFAULT_SEED)
    cl: float = option("--cl", "-C", read=number, default=0.95)
    verbosity: int = option("--verbose", "-v", read=integer(), default=0)
    switches: tuple[str, ...] = repeated("--X-rtd")
    keywords: tuple[tuple[str, str], ...] = repeated("--keyword-value", read=keyword)

    # The input
    datacard: str | None = option("--datacard", "-d")
    conversion: str = option("--text2workspace", default="")
    workspace_name: str = option("--workspaceName", "-w", default="w")
    config_name: str = option("--modelConfigName", default="ModelConfig")
    dataset: str = option("--dataset", "-D", default=OBSERVED_DATA)

    # The model's state
    r_min: float | None = option("--rMin", read=number)
    r_max: float | None = option("--rMax", read=number)
    snapshot: str | None = option("--snapshotName")
    overrides_snapshot_mass: bool = switch("--overrideSnapshotMass")
    new_ranges: tuple[Range, ...] = option("--setParameterRanges", read=ranges, default=())
    new_values: tuple[Assignment, ...] = option("--setParameters", read=assignments, default=())
    new_pois: tuple[str, ...] = option("--redefineSignalPOIs", read=names, default=())
    floated: tuple[str, ...] = option("--floatParameters", read=names, default=())
    floats_all: bool = option("--floatAllNuisances", read=boolean, default=False)
    frozen: tuple[str, ...] = option("--freezeParameters", read=names, default=())
    frozen_groups: tuple[str, ...] = option("--freezeNuisanceGroups", read=names, default=())

    # Toys
    toys: int = option("--toys", "-t", read=integer(ASIMOV), default=0)
    picked_toy: int = option("--pickToy", read=integer(0), default=0)
    toys_file: str | None = option("--toysFile")
    expected_signal: float | None = option("--expectSignal", read=number)
    expected_mass: float | None = option("--expectSignalMass", read=number)
    is_frequentist: bool = switch("--toysFrequentist")
    bypasses_fit: bool = switch("--bypassFrequentistFit")
    without_systematics: bool = switch("--toysNoSystematics")
    without_background_model: bool = option("--noMCbonly", read=boolean, default=False)

    # What is saved
    saves_toys: bool = switch("--saveToys")
    saves_workspace: bool = switch("--saveWorkspace")
    tracked: tuple[str, ...] = option("--trackParameters", read=names, default=())
    tracked_errors: tuple[str, ...] = option("--trackErrors", read=names, default=())

    # Only some methods heed these.
    wants_significance: bool = switch("--significance")
    wants_lower_limit: bool = switch("--lowerLimit")
    prior: str = option("--prior", default="flat")

    accepted = """
        --hintMethod/-H= --hintStatOnly --LoadLibrary/-L= --X-fpeMask= --igpMem --perfCounters --validateModel/-V
        --optimizeSimPdf= --rebuildSimPdf= --compile --tempDir= --noDefaultPrior=
        --cminPoiOnlyFit --cminPreScan --cminPreFit= --cminApproxPreFitTolerance= --cminApproxPreFitStrategy=
        --cminSingleNuisFit --cminFallbackAlgo= --cminSetZeroPoint= --cminOldRobustMinimize= --cminInitialHesse=
        --cminFinalHesse= --cminDefaultMinimizerType= --cminDefaultMinimizerAlgo= --cminDefaultMinimizerTolerance=
        --cminDefaultMinimizerPrecision= --cminDefaultMinimizerStrategy= --cminRunAllDiscreteCombinations
        --cminDiscreteMinTol= --cminM2StorageLevel=
    """
    refused = """
        --unbinned/-U --generateBinnedWorkaround --defineBackgroundOnlyModelParameters
        --freezeWithAttributes --modelConfigNameB --freezeAllGlobalObs --guessGenMode
        --genBinnedChannels --genUnbinnedChannels --dataMapName
    """

    def output_path(self, quantile: float | None = None) -> Path:
        expected = "" if quantile is None else f"quant{quantile:.3f}."
        return Path(f"higgsCombine{self.name}.{self.method}.{self._mass_and_seed()}{expected}root")

    def path_beside(self, stem: str, folder: str) -> Path:
        """Of a file such as fitDiagnosticsTest.root."""
        has_long_name = any(item in ("longName", "longName=1") for item in self.switches)
        return Path(folder, f"{stem}{self.name}.{self._mass_and_seed() if has_long_name else ''}root")

    def _mass_and_seed(self) -> str:
        parts = [f"mH{self.mass:g}", *(word + value for word, value in self.keywords)]
        if self.toys > 0 or self.seed != _DEFAULT_SEED or self.saves_toys:
            parts.append(str(self.seed))
        return "".join(f"{part}." for part in parts)
