"""Telling longitude from latitude by their columns' names."""

import re
from collections.abc import Hashable, Sequence

_LATITUDE = frozenset({"lat", "lats", "latitude", "latitudes"})
_LONGITUDE = frozenset({"lon", "lons", "lng", "long", "longitude", "longitudes"})


def find_longitude(names: Sequence[Hashable] | None) -> int | None:
    """Which of two columns is the longitude, if their names say so.

    >>> find_longitude(["pickupLng", "y"]), find_longitude(["LAT_DD", "y"]), find_longitude("xy")
    (0, 1, None)
    """
    if names is None or len(names) != 2:
        return None
    first, second = map(_eastness, names)
    return None if first == second else int(first < second)


def _eastness(name: Hashable) -> int:
    text = str(name)
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}
    words |= {text.lower(), *re.findall("latitude|longitude", text.lower())}
    return bool(words & _LONGITUDE) - bool(words & _LATITUDE)
