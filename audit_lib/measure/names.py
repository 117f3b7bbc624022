"""What a column, a group and an intersection are called in prose and pictures. Files keep the raw names."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import permutations
from typing import Any, Self

import pandas as pd

from audit_lib.params.schema import CheckParams
from audit_lib.text import as_text, fold, listed

_PLURAL = re.compile(r"\b(\w+[^\Wsu]s|women|men|people|children|staff|those)\b", re.IGNORECASE)
_AGE = re.compile(r"age( (band|group|range|bracket|cat|category))?")
_YEARS = re.compile(r"(under )?\d+( ?[-–] ?\d+| to (under )?\d+|\+)?")


class Who(str):
    """A group inside a sentence: "women", which is plural, or "the B group", which is not."""

    __slots__ = ()

    @property
    def plural(self) -> bool:
        return not (self.startswith("the ") and self.endswith((" group", " groups")))

    @property
    def are(self) -> str:
        return f"{self} {'are' if self.plural else 'is'}"

    @property
    def among(self) -> str:
        return f"{'among' if self.plural else 'in'} {self}"

    def counted(self, count: str) -> str:
        """“9 of 22 women”, “9 of 22 in the B group”."""
        return f"{count} {'' if self.plural else 'in '}{self}"

    def do(self, verb: str) -> str:
        """With a regular verb: "women fare", "the B group fares"."""
        return f"{self} {verb}{'' if self.plural else 's'}"

    @classmethod
    def coded(cls, group: str) -> Self:
        """A value whose meaning is not known."""
        pool = group.startswith("pool of ") and group.endswith(" groups")
        return cls(f"the {group}" if pool else f"the {_set_off(group)} group")


class Names:
    """The params' `names`, and failing those, only what the raw name itself says."""

    def __init__(self, params: CheckParams | None = None) -> None:
        self._attributes = params.groups if params else []
        self._estimated = set(map(fold, params.estimated if params else ()))
        self._people = getattr(getattr(params, "nouns", None), "people", "people")
        self._given: dict[str, str] = {}
        for key, words in getattr(params, "names", {}).items():
            flat = {f"{key}.{one}": words[one] for one in words} if isinstance(words, dict) else {key: words}
            self._given |= {fold(name): said for name, said in flat.items()}

    def column(self, name: str) -> str:
        """`debt_ratio`, `debt-ratio` and `debtRatio` all read "debt ratio"."""
        if fold(name) in self._given:
            return _set_off(self._given[fold(name)])
        if not re.fullmatch(r"[^\W_]+([-_][^\W_]+)*", name):
            return _set_off(name)
        words = re.split(r"[-_]|(?<=[a-z]{2})(?=[A-Z])", name)
        return " ".join(word.lower() if word.istitle() and words[1:] else word for word in words)

    def columns(self, names: Iterable[str], most: int = 6) -> str:
        return listed(map(self.column, names), most)

    def reworded(self, text: str, columns: Iterable[str | None]) -> str:
        """Stored text that holds these columns' names, such as a repair’s name, with their words."""
        known = "|".join(map(re.escape, sorted(filter(None, columns), key=len, reverse=True)))
        whole = rf"(?<![^\s“])({known})(?![^\s”,])"
        return re.sub(whole, lambda found: self.column(found[0]), text) if known else text

    def attribute(self, attribute: str) -> str:
        """A protected column or a pair of them: "sex and race (estimated)"."""
        return " and ".join(
            self.column(name) + (" (estimated)" if fold(name) in self._estimated else "")
            for name in self._halves(attribute)
        )

    def label(self, attribute: str, group: str) -> str:
        """For an axis, a legend or a table's stub: "women", "B", "women, 60+"."""
        parts = self._parts(attribute, group)
        labels = [self._named(*part).removesuffix(f" {self._people}") or part[1] for part in parts]
        return ", ".join(map(_set_off, labels)) if labels[1:] else labels[0]

    def phrase(self, attribute: str, group: str) -> str:
        """`who`, but a coded group stays bare: "women", "B"."""
        return who if (who := self.who(attribute, group)).plural else _set_off(self.label(attribute, group))

    def labelled(self, table: pd.DataFrame, *, phrases: bool = False) -> pd.DataFrame:
        """The table with a `label`, or a `phrase`, in place of each group and reference."""
        if table.empty or "attribute" not in table:
            return table
        label = cache(self.phrase if phrases else self.label)
        pairs = {
            side: table[["attribute", side]].to_numpy() for side in ("group", "reference") if side in table
        }
        return table.assign(
            **{
                side: [label(*pair) if isinstance(pair[1], str) else pair[1] for pair in rows]
                for side, rows in pairs.items()
            }
        )

    def who(self, attribute: str, group: str) -> Who:
        """For a sentence: "women", "women aged 60 or over", "the B group"."""
        return self.within(self._parts(attribute, group))

    def pair(self, row: Any) -> tuple[Who, Who]:
        """The `group` and the `reference` of any row or finding that has both."""
        return self.who(row.attribute, as_text(row.group)), self.who(row.attribute, as_text(row.reference))

    def within(self, parts: Sequence[tuple[str, str]]) -> Who:
        """Those who are in every one of these groups, each given with its attribute."""
        nouns, before, after, codes = [], [], [], []
        for attribute, group in parts:
            said, people = self._noun(attribute, group), self._people
            if not said:
                codes.append((self.column(attribute), self._named(attribute, group) or group))
            elif said.startswith(f"{people} "):
                after.append(said.removeprefix(f"{people} "))
            elif said.endswith(f" {people}"):
                before.append(said.removesuffix(f" {people}"))
            else:
                nouns.append(said)
        if codes and len(parts) == 1:
            column, value = codes[0]
            # "The true group" would say nothing.
            return Who.coded(
                f"“{column}: {value}”" if fold(value) in ("true", "false", "yes", "no") else value
            )
        whose = " and ".join(f"whose {column} is {_set_off(value)}" for column, value in codes)
        return Who(" ".join([*before, " among ".join(nouns) or self._people, *after, whose]).strip())

    def _named(self, attribute: str, group: str) -> str:
        """Words that two groups share would make them look like one, so each keeps its value beside them."""
        key = next((key for key in map(fold, (f"{attribute}.{group}", group)) if key in self._given), "")
        if not key:
            return ""
        said, scope = self._given[key], key.removesuffix(fold(group))
        shared = sum(words == said and other.startswith(scope) for other, words in self._given.items()) > 1
        return f"{said} ({group})" if shared else said

    def _noun(self, attribute: str, group: str) -> str:
        """The group as a plural noun, where that is known."""
        said = self._named(attribute, group)
        if is_plural(said):
            return _set_off(said)
        said = said or group
        if fold(said) in ("women", "men"):
            return fold(said)
        if fold(said) in ("female", "male"):
            return f"{fold(said)}s" if self._people == "people" else f"{fold(said)} {self._people}"
        if _AGE.fullmatch(fold(self.column(attribute))) and _YEARS.fullmatch(said):
            return f"{self._people} aged {re.sub(' ?[-–] ?', ' to ', said).replace('+', ' or over')}"
        return f"{self._people} {said}" if said.startswith("aged ") else ""

    def _halves(self, attribute: str) -> tuple[str, ...]:
        pairs = (pair for pair in permutations(self._attributes, 2) if "+".join(pair) == attribute)
        return (attribute,) if attribute in self._attributes else next(pairs, (attribute,))

    def _parts(self, attribute: str, group: str) -> list[tuple[str, str]]:
        """An intersection's two groups, unless a `+` in them leaves that in doubt."""
        halves, values = self._halves(attribute), re.split(r"(?<=.)\+(?=[^+])", group)
        return (
            list(zip(halves, values, strict=True))
            if len(halves) == len(values) == 2
            else [(attribute, group)]
        )


def is_plural(words: str) -> bool:
    return bool(_PLURAL.search(words))


def _set_off(name: str) -> str:
    """A name with a comma in it would read as two in a list."""
    return f"“{name}”" if ", " in name else name
