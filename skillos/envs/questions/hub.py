"""A table from the Hugging Face hub, through the `datasets` library and its cache."""

import logging

from skillos.errors import InputError
from skillos.tables import Columns, arrow_rows, select, used

log = logging.getLogger(__name__)


def read_dataset(
    name: str, subset: str | None, split: str, required: Columns, optional: Columns, remedy: str
) -> list[dict[str, str]]:
    """Like `read_table`, except that a row with a gap is skipped, since the user cannot mend it."""
    import datasets

    try:
        dataset = datasets.load_dataset(name, subset, split=split)
    except Exception as error:  # the hub, its HTTP client and Arrow share no narrower base
        raise InputError(f"cannot load {name}: {' '.join(str(error).split())[:300]}; {remedy}") from None
    ours = dataset.select_columns(used(name, dataset.column_names, required, optional)).with_format("arrow")
    cells = arrow_rows(name, ours.iter(1000), ours.features.arrow_schema)
    rows = select(cells, {}, {**required, **optional})
    whole = [row for row in rows if all(row[column] for column in required)]
    if not whole:
        raise InputError(f"{name} has no whole rows")
    if len(whole) < len(dataset):
        log.warning("%s: skipped %d rows with an empty cell", name, len(dataset) - len(whole))
    return whole
