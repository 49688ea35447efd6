import io

import openpyxl

from tests.support.reviews import GROUPS, Draw, experiment_with_events
from tests.support.servers import answer

NOTES = ["007", "1e5", "1/2", "café £5", "=1+1", "{=A1}", "<r><t>&</r>", "https://a.example\nb"]


def test_notes_and_ids_are_text_and_rates_are_numbers(sqlite_server):
    key = experiment_with_events(sqlite_server, 4, user_id="0012345678901234567890")
    draw = Draw(sqlite_server, key, verdicts=["1", "2"], title="=SUM(1)")
    for note in NOTES:
        draw.work(sqlite_server.admin, lambda event: "12"[event["g"]], limit=1, note=note)
    path = f"{draw.path}/report/export?format=xlsx"
    assert answer(sqlite_server.admin.get(path), 409)["error"]["code"] == "blind"
    draw.close()

    response = sqlite_server.admin.get(path)
    assert response.headers["content-disposition"].endswith('report.xlsx"')
    book = openpyxl.load_workbook(io.BytesIO(response.content))
    rates, verdicts = (
        {name: values for name, *values in book[sheet].iter_cols(values_only=True)}
        for sheet in ("Rates", "Verdicts")
    )
    assert verdicts["note"] == NOTES
    assert set(verdicts["user_id"]) == {"0012345678901234567890"}
    assert [rates[name][:2] for name in ("verdict", "group", "rate")] == [
        ["1", "1"],
        list(GROUPS),
        [1, 0],
    ]
    assert dict(book["Draw"].values)["title"] == "=SUM(1)"
    assert "f" not in {cell.data_type for sheet in book for row in sheet for cell in row}
