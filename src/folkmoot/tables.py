"""Data frames and their kin as plain values. Printed, they lose rows, cut cells short and drop labels."""

from __future__ import annotations

from typing import Any


def is_table(value: object) -> bool:
    """Whether it is a frame or a series of pandas, Polars or Arrow, or of a library that copies one of them."""
    kind = type(value)
    is_labelled = hasattr(kind, "to_dict") and hasattr(kind, "notna")
    return is_labelled or any(hasattr(kind, method) for method in ("to_dicts", "to_pylist", "to_list"))


def table_data(table: Any) -> Any:
    """All of its cells, with their labels."""
    for method in ("to_dicts", "to_pylist"):
        if hasattr(type(table), method):
            return getattr(table, method)()
    if not hasattr(type(table), "to_dict"):
        return table.to_list()
    frame = table.to_frame("value" if table.name is None else table.name) if table.ndim == 1 else table
    # Lists, as labels may repeat. Each of pandas' marks for a missing value becomes None.
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    data = {"columns": frame.columns.tolist(), "index": frame.index.tolist(), "data": rows}
    return {**data, "index_names": list(frame.index.names)} if any(frame.index.names) else data


def looks_shortened(value: object, printed: str) -> bool:
    """Whether `printed` seems to show only part of a collection."""
    is_collection = hasattr(type(value), "__len__") or hasattr(type(value), "shape")
    return is_collection and any(gap in printed for gap in ("...", "…", "⋮"))
