"""Adds the channels that text2workspace.py has built to a model, as the reader of its card would."""

import math
from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.formats.combine_defaults import FLOOR
from templfit.formats.roofit.combine.bin_errors import stored_bin_errors, with_auto_mc_stats
from templfit.formats.roofit.combine.parameters import Parameters
from templfit.formats.roofit.combine.processes import WITHOUT_SIGNAL, YIELD_PREFIX, StoredProcess, processes_of
from templfit.formats.roofit.combine.samples import SampleReader
from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.split import StoredChannel
from templfit.formats.roofit.stored import templates
from templfit.formats.roofit.stored.nodes import Constant, Node, Variable
from templfit.formats.roofit.stored.templates import StoredTemplate
from templfit.formats.rootobjects.record import DamageError
from templfit.model.channels import Axis, Channel
from templfit.model.declaration import Declaration

# The observables that text2workspace makes, or how their names start.
_COUNT = "n_obs_bin"
_BIN_NUMBER = "CMS_th1x"
_FAKE = "CMS_fakeObs"
_STRAY_EVENTS = 1e-6  # Asimov data have about FLOOR in the padding of a channel.


class CombineReader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._choice = reading.choice
        self._parameters = Parameters(reading)
        self._is_first = True

    def add_channel(self, channel: StoredChannel) -> bool:
        pdf = channel.factors[0]
        if all(map(_is_count, channel.factors)) and len(channel.rows) == 1 and channel.rows.counts[0] == 1:
            for factor in channel.factors:
                self._add_count(channel, factor)
        elif len(channel.factors) > 1:
            return False
        elif total := self._sum_with_errors(pdf):
            self._add_with_mc_stats(channel, total)
        elif _is_sum_of_processes(pdf) and not (self._choice.config and self._choice.config.conditional_observables):
            self._add_processes(channel, pdf)
        else:
            return False
        if self._is_first:
            self._parameters.settle_flat_priors()
            self._is_first = False
        return True

    def finish(self) -> None:
        """The ranges can be judged only once all constraints are read."""

    def finished(self, declaration: Declaration) -> Declaration:
        return self._parameters.finished(declaration)

    def _readers(self, processes: Sequence[StoredProcess]) -> list[SampleReader]:
        return [SampleReader(self._parameters, process) for process in processes]

    def _add(self, stored: StoredChannel, channel: Channel, counts: Sequence[float]) -> None:
        self._reading.model.add_finished_channel(channel.replace(masked=stored.is_masked or None), counts)

    def _add_count(self, stored: StoredChannel, pdf: Node) -> None:
        """The card of a counting experiment lists also the processes with a rate of 0."""
        observable = pdf.argument("x").name
        name = observable.removeprefix(_COUNT)
        mean = pdf.argument("mean")
        yields = mean.arguments("_set") if mean.root_class == "RooAddition" else [mean]
        used = [node for node in yields if not self._is_always(node, 0)] or yields
        readers = self._readers(processes_of(self._choice.workspace, name, used))
        count = float(stored.rows.columns[observable][0])
        count = count if pdf.members.flag("_noRounding", False) else math.floor(count)
        self._add(stored, Channel(name=name, samples=tuple(reader.counted() for reader in readers)), [count])

    def _is_always(self, node: Node, value: float) -> bool:
        is_fixed = isinstance(node, Variable | Constant) and self._choice.is_constant(node)
        return is_fixed and self._choice.value(node) == value

    def _sum_with_errors(self, pdf: Node) -> Node | None:
        """The one function of a channel with autoMCStats."""
        if pdf.root_class == "RooRealSumPdf":
            match pdf.arguments("_funcList"), pdf.arguments("_coefList"):
                case [total], [one] if total.root_class in ("CMSHistErrorPropagator", "CMSHistSum"):
                    return total if self._is_always(one, 1) and pdf.members.flag("_extended") else None
        return None

    def _add_with_mc_stats(self, stored: StoredChannel, total: Node) -> None:
        workspace = self._choice.workspace
        name = _label(stored, total.name.removeprefix("prop_bin"))
        prefix = total.name.removesuffix(WITHOUT_SIGNAL)
        if total.root_class == "CMSHistSum":
            coefficients = total.arguments("coeffpars_")
            shapes = templates.of_sum(total)
            labelled = [] if prefix == total.name else workspace.nodes.get(prefix, total).arguments("coeffpars_")
        else:
            coefficients = total.arguments("coeffs_")
            labelled = total.arguments("funcs_")
            shapes = list(map(_function_template, labelled))
        if not 0 < len(shapes) == len(coefficients):
            raise DamageError(f"{total!r} does not have a coefficient for each process")
        (edges,) = shapes[0].edges
        if any(not np.array_equal(shape.edges[0], edges) for shape in shapes):
            raise InputError(f"the processes of {total!r} differ in their bins")

        readers = self._readers(processes_of(workspace, name, coefficients, labelled))
        pairs = zip(readers, shapes, strict=True)
        samples = tuple(reader.in_events(shape.times(np.diff(edges))) for reader, shape in pairs)
        channel = Channel(name=name, axes=(Axis(edges=tuple(edges.tolist())),), samples=samples, floor=FLOOR)
        errors = stored_bin_errors(total)
        channel, plan = with_auto_mc_stats(channel, errors, prefix, self._parameters.starts())
        self._parameters.add_bin_errors(plan.parameters if plan else (), errors.variables)
        self._add(stored, channel, _counts(stored, shapes[0].observables[0], edges).tolist())

    def _add_processes(self, stored: StoredChannel, pdf: Node) -> None:
        name = _label(stored, pdf.name.removeprefix("pdf_bin").removesuffix("_nuis"))
        shapes = pdf.arguments("_pdfList")
        readers = self._readers(processes_of(self._choice.workspace, name, pdf.arguments("_coefList")))
        if all(map(_is_fake, shapes)):
            channel = Channel(name=name, samples=tuple(reader.counted() for reader in readers))
            self._add(stored, channel, [float(stored.rows.counts.sum())])
        elif all(map(_is_from_th1, shapes)):
            self._add_templates(stored, name, readers, list(map(templates.of_pdf, shapes)))
        else:
            from templfit.formats.roofit.combine.mixtures import add_mixture  # Templates do not wait for pdfs.

            add_mixture(self._reading, stored, name, readers, shapes)

    def _add_templates(
        self, stored: StoredChannel, name: str, readers: Sequence[SampleReader], shapes: Sequence[StoredTemplate]
    ) -> None:
        """All channels are padded to the longest. Only a morphed template knows how many bins are its own."""
        shortest = min(shapes, key=lambda shape: len(shape.nominal))
        (edges,) = shortest.edges
        counts = _counts(stored, shortest.observables[0], edges)
        if not any(shape.parameters for shape in shapes):
            filled = [counts > _STRAY_EVENTS, *(shape.nominal != 0 for shape in shapes)]
            counts = counts[: max(len(np.trim_zeros(is_filled, "b")) for is_filled in filled) or 1]
        bins = len(counts)
        if len(edges) <= bins or any(shape.nominal[bins:].any() for shape in shapes):
            raise InputError("its processes differ in their bins")
        samples = (reader.renormalised(shape.first_bins(bins)) for reader, shape in zip(readers, shapes, strict=True))
        axis = Axis(edges=tuple(edges[: bins + 1].tolist()))
        self._add(stored, Channel(name=name, axes=(axis,), samples=tuple(samples)), counts.tolist())


def _label(stored: StoredChannel, in_pdf: str) -> str:
    """Without a simultaneous pdf, only the name of a node tells the channel's."""
    return in_pdf.removesuffix(WITHOUT_SIGNAL) if stored.pdfs == [stored.choice.pdf] else stored.name


def _is_count(pdf: Node) -> bool:
    is_poisson = pdf.root_class == "RooPoisson"
    return (
        is_poisson and pdf.argument("x").name.startswith(_COUNT) and pdf.argument("mean").name.startswith(YIELD_PREFIX)
    )


def _is_sum_of_processes(pdf: Node) -> bool:
    if pdf.root_class != "RooAddPdf" or pdf.members.text("_normRange", ""):
        return False
    coefficients = pdf.arguments("_coefList")
    are_yields = 0 < len(coefficients) == len(pdf.arguments("_pdfList"))
    return are_yields and all(node.name.startswith(YIELD_PREFIX) for node in coefficients)


def _is_fake(pdf: Node) -> bool:
    return pdf.root_class == "RooUniform" and [node.name for node in pdf.arguments("x")] == [_FAKE]


def _is_from_th1(pdf: Node) -> bool:
    return pdf.root_class == "FastVerticalInterpHistPdf2" and pdf.argument("_x").name.startswith(_BIN_NUMBER)


def _function_template(function: Node) -> StoredTemplate:
    if function.root_class != "CMSHistFunc":
        raise InputError(f"{function!r} is no CMSHistFunc")
    with located(repr(function)):
        return templates.of_function(function)


def _counts(stored: StoredChannel, observable: Node, edges: Array) -> Array:
    rows = stored.rows
    if len(rows) and observable.name not in rows.columns:
        raise InputError(f"{stored.choice.dataset!r} has no values for {observable.name!r}")
    values = rows.columns.get(observable.name, np.zeros(0))
    is_inside = (values >= edges[0]) & (values <= edges[-1])
    if np.abs(rows.counts[~is_inside]).sum() > _STRAY_EVENTS * max(1, rows.counts.sum()):
        raise InputError(f"{stored.choice.dataset!r} has events beyond its {len(edges) - 1} bins")
    positions = edges[1:-1].searchsorted(values[is_inside])
    return np.bincount(positions, rows.counts[is_inside], len(edges) - 1).astype(float)
