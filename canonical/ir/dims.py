"""Sizes: integers, or polynomials over unknown sizes and their floored quotients.

For example, a VALID 3×3 convolution with stride 2 turns the height h into floor(h+1,2)-1. Two
equal expressions are always the same size. Two different ones may still be equal at run time.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

# A longer expression becomes a new unknown, which keeps inference linear in the graph.
MAX_ATOMS = 24

# Whether i32 arithmetic on sizes can overflow is judged as if each unknown size were below this.
MAX_LIKELY_SIZE = 2**26

_serials = itertools.count(1)


class Atom(NamedTuple):
    """A non-negative unknown: a named size, a numbered one, or ⌊numerator / divisor⌋."""

    name: str = ""
    serial: int = 0
    numerator: Terms = ()
    divisor: int = 1


# A product of atoms, and its integer factor. The constant term has no atoms.
Term: TypeAlias = tuple[tuple[Atom, ...], int]
Terms: TypeAlias = tuple[Term, ...]


class Expr:
    """A size that is not known until run time. Arithmetic gives an int wherever it can."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __repr__(self) -> str:
        return format_dim(self)

    def __add__(self, other: Dim) -> Dim:
        return _collect(self.terms + _terms(other))

    def __mul__(self, other: Dim) -> Dim:
        pairs = itertools.product(self.terms, _terms(other))
        return _collect(itertools.starmap(_term_product, pairs))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, divisor: int) -> Dim:
        if divisor < 0:
            return -self // -divisor
        whole = _collect((atoms, factor // divisor) for atoms, factor in self.terms)
        rest = _collect((atoms, factor % divisor) for atoms, factor in self.terms)
        # A constant remainder is below the divisor, so it adds nothing to the quotient.
        return whole if isinstance(rest, int) else whole + _quotient(rest, divisor)

    def __mod__(self, divisor: int) -> Dim:
        return self - self // divisor * divisor


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]


def named(name: str) -> Expr:
    return _of_atom(Atom(name=name))


def unknown() -> Expr:
    """A size that equals no other."""
    return _of_atom(Atom(serial=next(_serials)))


def from_sizes(sizes: Iterable[int]) -> Shape:
    """A shape as files give it, where a negative size is unknown."""
    return tuple([unknown() if size < 0 else size for size in sizes])


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def ceil_div(dim: Dim, divisor: int) -> Dim:
    return (dim + (divisor - 1)) // divisor


def exact_quotient(numerator: Sequence[Dim], denominator: Sequence[Dim]) -> Dim:
    """The ratio of two products, where the caller knows it to be whole."""
    above, below = Counter(numerator), Counter(denominator)
    top = product((above - below).elements())
    bottom = product((below - above).elements())
    if isinstance(bottom, int):
        return top // bottom if bottom else unknown()
    # Only a single term can be divided out, and only if every term above has all its atoms.
    if len(bottom.terms) > 1:
        return unknown()
    ((divisor_atoms, divisor_factor),) = bottom.terms
    shared = Counter(divisor_atoms)
    cancelled = []
    for atoms, factor in _terms(top):
        if not shared <= Counter(atoms):
            return unknown()
        remaining = Counter(atoms) - shared
        cancelled.append((tuple(remaining.elements()), factor))
    return _collect(cancelled) // divisor_factor


def never_negative(dim: Dim) -> bool:
    """True only where that can be proved."""
    return all(factor >= 0 for _, factor in _terms(dim))


def may_wrap(dim: Dim) -> bool:
    """Whether computing this in 32 bits could overflow, and so give another number."""
    return isinstance(dim, Expr) and _largest_magnitude(dim.terms) >= 2**31


def unknowns_in(dims: Iterable[Dim]) -> set[Atom]:
    """The named and numbered sizes on which these depend."""
    found: set[Atom] = set()
    for dim in dims:
        for atoms, _ in dim.terms if isinstance(dim, Expr) else ():
            for atom in atoms:
                found |= unknowns_in([Expr(atom.numerator)]) if atom.numerator else {atom}
    return found


def may_equal(a: Dim, b: Dim) -> bool:
    return a == b or isinstance(a, Expr) or isinstance(b, Expr)


def format_dim(dim: Dim, number: Callable[[int], int] | None = None) -> str:
    """`number` labels the nameless unknowns; without it each is a bare question mark."""
    if not isinstance(dim, Expr):
        return str(dim)

    def atom_text(atom: Atom) -> str:
        if atom.numerator:
            return f"floor({format_dim(Expr(atom.numerator), number)},{atom.divisor})"
        return atom.name or (f"?{number(atom.serial)}" if number else "?")

    parts = []
    constant_last = sorted(dim.terms, key=lambda term: not term[0])
    for atoms, factor in constant_last:
        sign = "-" if factor < 0 else "+"
        coefficient = [] if abs(factor) == 1 and atoms else [str(abs(factor))]
        parts.append(sign + "*".join([*coefficient, *map(atom_text, atoms)]))
    return "".join(parts).removeprefix("+")


def _of_atom(atom: Atom) -> Expr:
    return Expr((((atom,), 1),))


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Expr) else (((), int(dim)),)


def _largest_magnitude(terms: Terms) -> int:
    def of_atom(atom: Atom) -> int:
        if not atom.numerator:
            return MAX_LIKELY_SIZE
        return _largest_magnitude(atom.numerator) // atom.divisor + 1

    return sum(abs(factor) * math.prod(map(of_atom, atoms)) for atoms, factor in terms)


def _atom_count(terms: Terms) -> int:
    return sum(1 + _atom_count(atom.numerator) for atoms, _ in terms for atom in atoms)


def _term_product(first: Term, second: Term) -> Term:
    (first_atoms, first_factor), (second_atoms, second_factor) = first, second
    return tuple(sorted(first_atoms + second_atoms)), first_factor * second_factor


def _collect(terms: Iterable[Term]) -> Dim:
    """The sum of the terms, with like terms added up and sorted."""
    sums: dict[tuple[Atom, ...], int] = {}
    for atoms, factor in terms:
        sums[atoms] = sums.get(atoms, 0) + factor
    kept = tuple(sorted(term for term in sums.items() if term[1]))
    if not any(atoms for atoms, _ in kept):
        return sums.get((), 0)
    return Expr(kept) if _atom_count(kept) <= MAX_ATOMS else unknown()


def _quotient(numerator: Expr, divisor: int) -> Dim:
    """⌊numerator / divisor⌋ in lowest terms, given factors that all lie in [0, divisor)."""
    offset = dict(numerator.terms).get((), 0)
    varying = [(atoms, factor) for atoms, factor in numerator.terms if atoms]
    common = math.gcd(divisor, *(factor for _, factor in varying))
    if common > 1:
        reduced = _collect((atoms, factor // common) for atoms, factor in numerator.terms)
        return reduced // (divisor // common)
    match varying:
        # ⌊(⌊n/a⌋ + c)/b⌋ is ⌊(n + c·a)/(a·b)⌋, so a chain of strides stays one quotient.
        case [((inner,), 1)] if inner.numerator:
            return (Expr(inner.numerator) + offset * inner.divisor) // (inner.divisor * divisor)
    return _of_atom(Atom(numerator=numerator.terms, divisor=divisor))
