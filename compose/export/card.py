"""A points score as one HTML page to print."""

from compose.fit.scorecard import scorecard
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.report import grids
from compose.report.findings import held_out_auc
from compose.report.page import render


def write(model: Model) -> str:
    if (card := scorecard(model)) is None:
        raise ComposeError(
            "A card needs a points score with at least one condition. Fit one with --points 5."
        )
    conditions, risks = grids.card(card)
    return render(
        "report/card.html",
        title=f"A score for {card['event']}",
        model=model,
        conditions=conditions,
        risks=risks,
        held_out=held_out_auc(model),
    )
