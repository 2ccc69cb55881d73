"""The likelihood of a ``pyhf.Model`` on our engine, and the way between pyhf's flat vectors and ours."""

import copy

import numpy as np
import pyhf

from templfit.base.arrays import Array, joined
from templfit.base.errors import InputError, announce, listing
from templfit.formats.pyhf_model import SOURCE, errors_lost, negative_factor_with_clipping, read_likelihood
from templfit.likelihood.compiling import compile_model
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.model.modifiers import HistoSys

# The point at which the two likelihoods are compared lies this many widths off the start, so that every modifier acts.
_PROBE_OFFSETS = (0.05, 0.15)
_PROBE_EXCESS = 1.5  # of its counts over the prediction, so that any other prediction shows at first order
_AGREEMENT = 1e-6  # in -2 ln L
_ROUNDINGS = 32  # of pyhf's sum, in units of the precision of its largest terms, n ln n
_EPSILONS = {"32b": 2.0**-23, "64b": 2.0**-52}


def state_of(pdf: pyhf.Model) -> tuple[object, ...]:
    """What pyhf's likelihood reads, and a script can change after the model is built."""
    main = pdf.main_model
    constraints = pdf.constraint_model
    arrays = (
        main.nominal_rates,
        getattr(constraints.constraints_gaussian, "sigmas", ()),
        getattr(constraints.constraints_poisson, "batched_factors", ()),
    )
    appliers = main.modifiers_appliers.values()
    return (
        *(np.asarray(array).tobytes() for array in arrays),
        *((applier, getattr(applier, "interpolator", None)) for applier in appliers),
        main.clip_sample_data,
        main.clip_bin_data,
        getattr(pdf.logpdf, "__func__", None),
    )


class PyhfLikelihood:
    """It holds no reference to the pyhf model. ``order`` has our position of each of pyhf's parameters."""

    def __init__(self, pdf: pyhf.Model) -> None:
        config = pdf.config
        declared = read_likelihood(pdf)
        self.model = compile_model(declared, poi=())
        parameters = self.model.parameters
        self.order = self._positions(config.par_order)
        self.labels = [parameters.labels[k] for k in self.order]
        self._measured = self._positions(config.auxdata_order)
        self._bins = np.empty(config.nmaindata, int)  # pyhf's position of each of our bins
        for name, bins in config.channel_slices.items():
            self._bins[self.model.channels[name]] = range(bins.start, bins.stop)

        factors = [name for name, item in parameters.sets.items() if item.is_factor]
        self._clipped_factors = self._positions([] if pdf.main_model.clip_sample_data is None else factors)
        self._quadratic = self._positions(_quadratic_histosys(pdf))
        self._bounded = (b"", self.model)

        self._check_against(pdf)
        announce(declared.warnings)
        if lost := list(dict.fromkeys(errors_lost(declared, pdf))):
            cause = f"pyhf fixes {listing(lost)} where the yield is negative, which loses that uncertainty"
            announce([f"{SOURCE}: {cause}; templfit.load keeps it"])

    def _positions(self, names: list[str]) -> Array:
        return joined([self.model.parameters.positions([name]) for name in names], int)

    def ours(self, theirs: Array) -> Array:
        """Something that has an entry for each parameter, in our order."""
        ours = np.empty_like(theirs)
        ours[self.order] = theirs
        return ours

    def data(self, flat: Array) -> Data:
        """From pyhf's counts, followed by its auxiliary data."""
        bins = len(self._bins)
        if flat.shape != (bins + len(self._measured),):
            wanted = f"{bins} counts and {len(self._measured)} auxiliary values"
            raise pyhf.exceptions.InvalidPdfData(f"the data must be {wanted}, but have the shape {flat.shape}")
        counts = flat[self._bins]
        auxiliary = self.model.constraints.observed.copy()
        auxiliary[self._measured] = flat[bins:]
        is_impossible = ~np.isfinite(auxiliary)
        counted = self.model.constraints.counted
        is_impossible[counted] |= auxiliary[counted] < 0
        places = self.model.bins.names(~np.isfinite(counts) | (counts < 0))
        places += [f"the constraint of {self.model.parameters.labels[k]}" for k in np.flatnonzero(is_impossible)]
        if places:
            raise InputError(f"the data are negative or not finite in {listing(places)}")
        return Data(counts[None], auxiliary[None], "given data")

    def within(self, bounds: Array) -> Model:
        """The model with these hard bounds [pyhf's parameters, 2]. A script's fits mostly have the same."""
        key, model = self._bounded
        if key == bounds.tobytes():
            return model
        parameters = copy.copy(self.model.parameters)
        parameters.low = self.ours(bounds[:, 0])
        parameters.high = self.ours(bounds[:, 1])
        parameters.start_at(np.clip(parameters.inits, parameters.low, parameters.high))
        model = self.model.with_parameters(parameters)
        self._bounded = (bounds.tobytes(), model)
        return model

    def check_lower_bounds(self, low: Array) -> None:
        for k in self._clipped_factors[low[self._clipped_factors] < 0]:
            raise negative_factor_with_clipping(self.model.parameters.labels[k])

    def check_minimum(self, x: Array) -> None:
        beyond = self._quadratic[np.abs(x[self._quadratic]) > 1]
        if beyond.size:
            names = listing([self.model.parameters.labels[k] for k in beyond])
            cause = f"the fit takes {names} beyond one sigma, where pyhf's interpcode 'code2' jumps"
            raise InputError(f"{SOURCE}: {cause}; use 'code4p', or templfit.load for a curve without the jump")

    def _check_against(self, pdf: pyhf.Model) -> None:
        """The spec need not be what pyhf evaluates: either may have been edited, and a subclass may differ."""
        x = self._probe()
        counts = _PROBE_EXCESS * np.maximum(self.model.expected_counts(x[None])[0], 0.0)
        flat = np.concatenate([counts[np.argsort(self._bins)], self.model.constraints.observed[self._measured]])
        if not np.isfinite(flat).all():
            return
        data = self.data(flat)
        rows = (pdf.batch_size, 1) if pdf.batch_size else 1
        with np.errstate(all="ignore"):
            ours = 2 * (self.model.evaluate(x[None], data).value + self.model.constant(data))[0]
            theirs = -2 * np.asarray(pdf.logpdf(np.tile(x[self.order], rows), np.tile(flat, rows)))[0]
        sizes = np.abs(flat) + 1
        rounding = _ROUNDINGS * _EPSILONS[pyhf.get_backend()[0].precision] * (sizes * (1 + np.log(sizes))).sum()
        # Ours is infinite for a negative yield, and pyhf's is NaN for a normsys factor of 0.
        if np.isfinite([ours, theirs]).all() and abs(ours - theirs) > _AGREEMENT + rounding:
            cause = "its logpdf does not follow from its spec, as after a change to a finished model"
            raise InputError(f"{SOURCE}: {cause}; build a new pyhf.Model instead")

    def _probe(self) -> Array:
        inits = self.model.parameters.inits
        widths = self.model.constraints.widths
        free_widths = np.where(inits == 0, 1.0, np.abs(inits))
        offsets = np.random.default_rng(0).uniform(*_PROBE_OFFSETS, len(inits))
        x: Array = inits + offsets * np.minimum(widths, free_widths)
        x[self._quadratic] = offsets[self._quadratic]  # where pyhf's curve is sound
        return x


def _quadratic_histosys(pdf: pyhf.Model) -> list[str]:
    applier = pdf.main_model.modifiers_appliers.get(HistoSys.kind)
    if getattr(applier, "interpcode", None) != "code2":
        return []
    return [name for name, kind in pdf.config.modifiers if kind == HistoSys.kind]
