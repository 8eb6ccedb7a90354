"""A points score as one HTML page to print."""

from compose.fit.scorecard import scorecard
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.expression import input_names, nodes
from compose.report import grids
from compose.report.findings import functions_used, held_out_auc
from compose.report.page import render


def write(model: Model) -> str:
    if (card := scorecard(model)) is None:
        raise ComposeError(
            "A card needs a points score with at least one condition. Fit one with --points 5."
        )
    conditions, risks = grids.card(card)
    # A condition on one column says it all in words. One that is a formula needs its names explained.
    named = input_names(*(x for x in model.programs[0].expressions if len(nodes(x)) > 2))
    legend = {name: rule for name, rule in model.legend().items() if name in named}
    legend |= {function.name: function.doc for function in functions_used(model) if function.doc}
    return render(
        "report/card.html",
        title=f"A score for {card['event']}",
        model=model,
        conditions=conditions,
        risks=risks,
        legend=legend,
        held_out=held_out_auc(model),
    )
