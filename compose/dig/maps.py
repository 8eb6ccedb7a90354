"""A list or a ranking as points on a map: GeoJSON (RFC 7946) and KML 2.2."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from compose.dig import places
from compose.dig.equations import Array
from compose.dig.state import State
from compose.primitives.errors import ComposeError

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def degrees(state: State, table: pd.DataFrame) -> tuple[Array, Array]:
    pair = places.coordinates(table, state.layout["carry"], degrees=True)
    if not pair:
        raise ComposeError("A map needs columns called longitude and latitude, and this site has none.")
    for (name, values), limit in zip(pair.items(), (360, 90), strict=True):
        if (np.abs(values) > limit).any():
            raise ComposeError(
                f"A map needs degrees, but column {name!r} reaches {np.nanmax(np.abs(values)):g}."
            )
    longitude, latitude = pair.values()
    return np.where(longitude > 180, longitude - 360, longitude), latitude


def _points(table: pd.DataFrame, *place: Array) -> Iterator[tuple[dict[str, Any], list[float] | None]]:
    rows = json.loads(table.to_json(orient="records", date_format="iso"))
    for row, point in zip(rows, np.column_stack(place), strict=True):
        yield row, point.tolist() if np.isfinite(point).all() else None


def _geojson(table: pd.DataFrame, *place: Array) -> bytes:
    features = [
        {
            "type": "Feature",
            "id": row["id"],
            "geometry": point and {"type": "Point", "coordinates": point},
            "properties": row,
        }
        for row, point in _points(table, *place)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False).encode()


def _kml(table: pd.DataFrame, *place: Array) -> bytes:
    """The columns go in as data and never as a description, which viewers would show as HTML."""
    add = ElementTree.SubElement
    root = ElementTree.Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = add(root, "Document")
    for row, point in _points(table, *place):
        mark = add(document, "Placemark")
        add(mark, "name").text = row["id"]
        data = add(mark, "ExtendedData")
        for name, value in row.items():
            add(add(data, "Data", name=name), "value").text = "" if value is None else str(value)
        if point:
            add(add(mark, "Point"), "coordinates").text = "{:.8f},{:.8f}".format(*point)
    text = _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}'.encode()


FORMATS: dict[str, Callable[..., bytes]] = {".geojson": _geojson, ".kml": _kml}
