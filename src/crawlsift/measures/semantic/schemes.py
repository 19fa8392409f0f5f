"""How many keys a vector needs at each cosine. Planning reads this, so it loads no kernel."""

from typing import NamedTuple

MOST_DIMENSIONS = 4096


class Scheme(NamedTuple):
    leaders: int
    """In each key. With one more, twenty times fewer strangers meet, for over twice the keys."""
    keys: int


# From each cosine up, the fewest keys at which 99.2% of pairs share one, by simulation.
# Projections on Gaussian directions are Gaussian, so this holds for any number of dimensions.
_SCHEMES = {
    0.99: Scheme(4, 12),
    0.98: Scheme(4, 19),
    0.97: Scheme(4, 25),
    0.96: Scheme(4, 33),
    0.95: Scheme(4, 43),
    0.94: Scheme(4, 55),
    0.925: Scheme(4, 75),
    0.91: Scheme(4, 102),
    0.9: Scheme(4, 127),
    0.875: Scheme(4, 201),
    0.85: Scheme(3, 110),
    0.825: Scheme(3, 152),
    0.8: Scheme(3, 203),
    0.775: Scheme(3, 275),
    0.75: Scheme(3, 370),
    0.725: Scheme(3, 501),
    0.7: Scheme(3, 682),
}


def scheme_for(cosine: float) -> Scheme:
    return next(scheme for least, scheme in _SCHEMES.items() if cosine >= least)
