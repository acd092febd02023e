from fastmap.engine.survey import Survey
from fastmap.tables import Array

def survey_rows(
    image_ids: Array,
    category_ids: Array,
    image_table: tuple[Array, Array],
    category_table: tuple[Array, Array],
    area_edges: Array,
    start: int,
    stop: int,
    survey: Survey,
) -> Array | None: ...
