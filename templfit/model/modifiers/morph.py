"""A template that moves through several others as a parameter changes."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta

from templfit.base.errors import InputError
from templfit.expression import parse, quote
from templfit.model.effects import TemplateSum
from templfit.model.modifiers.modifier import Modifier, Template, Use, YieldChange
from templfit.model.parameters import ParameterSet, alike
from templfit.model.parts import Number, Numbers, Part, times

_AT_LEAST_TWO = Meta(min_length=2)


class MorphData(Part, frozen=True, kw_only=True):
    points: Annotated[tuple[Number, ...], _AT_LEAST_TWO]
    templates: Annotated[tuple[Numbers, ...], _AT_LEAST_TWO]


class Morph(Modifier, frozen=True, kw_only=True):
    """The template is a spline through one template for each of some values of the parameter."""

    data: MorphData
    interpolation: Literal["linear", "cubic"] | None = None

    needs_template = True
    takes_formula = True

    @classmethod
    def parameter(cls, name: str, uses: Sequence[Use[Self]]) -> ParameterSet:
        low = max(use.modifier.data.points[0] for use in uses)
        high = min(use.modifier.data.points[-1] for use in uses)
        return alike(name, cls.kind, init=(low + high) / 2, low=low, high=high)

    def effect(self, template: Template) -> TemplateSum:
        """A spline through the templates is a line plus multiples of |t - knot| or of its cube."""
        points = np.array(self.data.points, float)
        templates = np.array(self.data.templates, float)
        knots = (points - points[0]) / np.ptp(points)
        is_cubic = self.interpolation == "cubic" and len(points) > 2
        centres = knots if is_cubic else knots[1:-1]
        distances = np.abs(knots[:, None] - centres)
        design = np.column_stack([np.ones(len(knots)), knots, distances**3 if is_cubic else distances])
        if is_cubic:  # A natural spline continues as a line.
            design = np.vstack([design, np.pad(design[:, :2].T, ((0, 0), (2, 0)))])
            templates = np.pad(templates, ((0, 2), (0, 0)))
        base, *terms = np.linalg.lstsq(design, templates, rcond=1e-15)[0]

        position = f"({quote(self.name)} - {float(points[0])!r}) / {float(np.ptp(points))!r}"
        power = "^3" if is_cubic else ""
        weights = [position, *(f"abs({position} - {centre!r}){power}" for centre in centres.tolist())]
        return TemplateSum(base, tuple(map(parse, weights)), np.array(terms))

    def check(self, template: Template) -> None:
        if len(self.data.points) != len(self.data.templates):
            raise InputError("there must be one template for each point")
        if (np.diff(self.data.points) <= 0).any():
            raise InputError("the points must increase")
        for values in self.data.templates:
            template.require_bins("a template", values)

    def scaled(self, on_yields: float, on_errors: float) -> Self:
        templates = tuple(times(values, on_yields) for values in self.data.templates)
        return self.replace(data=self.data.replace(templates=templates))

    def with_yields(self, template: Template, change: YieldChange) -> Self:
        return self.replace(data=self.data.replace(templates=tuple(map(change.of_yields, self.data.templates))))

    def with_bins(self, kept: Sequence[int]) -> Self:
        templates = tuple(tuple(values[k] for k in kept) for values in self.data.templates)
        return self.replace(data=self.data.replace(templates=templates))
