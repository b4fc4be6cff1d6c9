"""Arithmetic on columns of many categories, which are looked up by their codes."""

from dataclasses import dataclass

from pymoo_offpolicy.serving.arrays import Array, namespace
from pymoo_offpolicy.serving.model import FittedModel
from pymoo_offpolicy.serving.rules import Rule


@dataclass(frozen=True)
class Lookup:
    """Each category's entry in a table. With a `feature`, the entries are slopes on that."""

    code: int  # its place among the encoded contexts
    table: Array  # …×C
    feature: int | None = None
    centre: float = 0.0

    def __call__(self, contexts: Array) -> Array:
        """…×rows."""
        xp = namespace(contexts)
        codes = xp.astype(contexts[:, self.code], xp.int64)
        entries = xp.take(self.table, codes, axis=self.table.ndim - 1)
        if self.feature is None:
            return entries
        return entries * (contexts[:, self.feature] - self.centre)


@dataclass(frozen=True)
class MixedForecast:
    """A model that sees each category as its levels, plus the categories' own effects."""

    model: FittedModel
    kept: Array  # the features that are no codes
    levels: tuple[Lookup, ...]  # each with C columns
    effects: tuple[Lookup, ...]  # each m×A×C
    gaps: tuple[Lookup, ...]  # each A×C, with 1 where the logger could not take an action
    worst: Array  # m

    def mean(self, contexts: Array) -> Array:
        forecasts = self.model.mean(self._described(contexts))
        return sum((effect(contexts) for effect in self.effects), forecasts)

    def lower(self, contexts: Array) -> Array:
        forecasts = self.model.lower(self._described(contexts))
        forecasts = sum((effect(contexts) for effect in self.effects), forecasts)
        for gap in self.gaps:
            blocked = gap(contexts) > 0.5
            forecasts = namespace(contexts).where(blocked, self.worst[:, None, None], forecasts)
        return forecasts

    def _described(self, contexts: Array) -> Array:
        xp = namespace(contexts)
        levels = [level(contexts).mT for level in self.levels]
        return xp.concat([xp.take(contexts, self.kept, axis=1), *levels], axis=1)


def recoded(contexts: Array, lookups: tuple[Lookup, ...]) -> Array:
    """rows×d contexts, with each code replaced by the one number that is looked up for it."""
    for lookup in lookups:
        j = lookup.code
        parts = contexts[:, :j], lookup(contexts)[:, None], contexts[:, j + 1 :]
        contexts = namespace(contexts).concat(parts, axis=1)
    return contexts


@dataclass(frozen=True)
class Recoded(Rule):
    """A rule that sees each category as one number."""

    rule: Rule
    lookups: tuple[Lookup, ...]  # each C

    def scores(self, contexts: Array) -> Array:
        return self.rule.scores(recoded(contexts, self.lookups))
