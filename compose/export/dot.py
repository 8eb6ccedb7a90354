"""The pipeline as a Graphviz graph."""

from compose.export.plan import summary, visible
from compose.model import Model
from compose.report.pipeline import FILLS, pipeline


def _escaped(text: str) -> str:
    # Graphviz reads escapes such as \N, and HTML entities, even between quotes.
    return visible(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def write(model: Model) -> str:
    legend = "".join(f"{_escaped(line)}\\l" for line in summary(model))
    lines = [
        f'graph [rankdir=LR, fontname="monospace", fontsize=10, labeljust=l, label="\\l{legend}"]',
        'node [shape=box, style="rounded,filled", color="#aab3bf", fontname="sans-serif"]',
        'edge [color="#5d6877", fontname="sans-serif", fontsize=11]',
    ]
    graph = pipeline(model)
    for name, facts in graph.nodes(data=True):
        label, tip = _escaped(facts["label"]), _escaped(" ".join(facts["doc"].split()))
        lines.append(f'n{name} [label="{label}", tooltip="{tip}", fillcolor="{FILLS[facts["role"]]}"]')
    lines += [f'n{a} -> n{b} [label="{_escaped(label)}"]' for a, b, label in graph.edges(data="label")]
    return "digraph program {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"
