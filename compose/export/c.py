"""One C99 file that needs only the standard library."""

import math
import re
from collections.abc import Iterable

from compose.export.plan import TIME_UNITS, Plan, foldings, letters, plain_classes, summary, visible
from compose.export.tracing.steps import ARITHMETIC, Step, ordered
from compose.export.writer import OPERATORS, Assignment, Language, assignments, link, straight
from compose.model import Model
from compose.primitives.schema import Field

_FILE = """\
/* A classifier exported by Compose, in C99. Link with -lm. Do not compile with -ffast-math, which
 * drops the tests for gaps and undefined terms.
 *
{summary}
 *
 * Each function takes one row:
{layout}
 * A gap is NAN in numbers, and NULL or "" in texts. Texts are UTF-8.
 */

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COMPOSE_NUMBERS {number_count}
#define COMPOSE_TEXTS {text_count}
#define COMPOSE_CLASSES {class_count}
#define COMPOSE_PROGRAMS {program_count}
#define COMPOSE_CAUTIONS {caution_count}

const char *const compose_number_columns[] = {{{numbers}}};
const char *const compose_text_columns[] = {{{texts}}};
const char *const compose_classes[] = {{{classes}}};
const char *const compose_caution_texts[] = {{{caution_texts}}};
{helpers}
/* Writes COMPOSE_PROGRAMS values: that of each formula above. */
void compose_log_odds(const double numbers[], const char *const texts[], double log_odds[]) {{
    (void)numbers, (void)texts;
{log_odds}
}}

/* Writes COMPOSE_CLASSES probabilities, in the order of compose_classes. */
void compose_predict_proba(const double numbers[], const char *const texts[], double probability[]) {{
    double log_odds[COMPOSE_PROGRAMS];
    compose_log_odds(numbers, texts, log_odds);
{link}
}}

/* Writes COMPOSE_CAUTIONS flags, in the order of compose_caution_texts, and returns how many are set. */
int compose_cautions(const double numbers[], const char *const texts[], int flags[]) {{
    int count = 0;
    (void)numbers, (void)texts;
{cautions}
    for (int i = 0; i < COMPOSE_CAUTIONS; i++) count += flags[i];
    return count;
}}

/* Returns the predicted class, as a place in compose_classes. A row without any input gets the place
 * COMPOSE_CLASSES, which holds NULL. */
int compose_predict(const double numbers[], const char *const texts[]) {{
    double probability[COMPOSE_CLASSES];
    int blank[1];
{blank}
    if (blank[0]) return COMPOSE_CLASSES;
    compose_predict_proba(numbers, texts, probability);
{choice}
}}
"""

_LIKELIEST = """\
    int best = 0;
    for (int i = 1; i < COMPOSE_CLASSES; i++)
        if (probability[i] > probability[best]) best = i;
    return best;"""

_FILL = """
/* Writes `width` values from one channel's `count` samples, in which NAN is a gap. */
void compose_fill(const double samples[], int count, double values[], int width, int stretch) {
    int left = 0, right;
    while (count > 0 && !isfinite(samples[count - 1])) count--;
    while (left < count && !isfinite(samples[left])) left++;
    right = left;
    for (int i = 0; i < width; i++) {
        const double place = stretch ? i * ((count - 1.0) / (width - 1)) : i;
        while (right < count - 1 && right <= place)
            for (left = right++; !isfinite(samples[right]); right++) {}
        values[i] = !count ? NAN : place >= right ? samples[right] : place <= left ? samples[left]
            : (samples[right] - samples[left]) / (right - left) * (place - left) + samples[left];
    }
}
"""

# Unlike fmin and fmax, `smaller` and `larger` pass a NaN on.
_HELPERS = {
    "finite_or": "static double finite_or(double a, double other) { return isfinite(a) ? a : other; }",
    "minimum": "static double smaller(double a, double b) { return a < b || isnan(a) ? a : b; }",
    "maximum": "static double larger(double a, double b) { return a > b || isnan(a) ? a : b; }",
    "dot": """\
static double dot(const double a[], const double b[], int count) {
    double sum = 0.0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}""",
    "code": """\
/* The number that a text spells, or NAN. */
static double amount(const char *text) {
    char *end;
    double value = text ? strtod(text, &end) : NAN;
    return text && end != text && !end[strspn(end, " \\t\\r\\n")] && !strpbrk(text, "xX") ? value : NAN;
}""",
    "level": """\
/* Whether a text is this category, whatever its spaces and, with any_case, its letter case. */
static int matches(const char *text, const char *key, int any_case) {
    static const char *const folds[][2] = {FOLDS};
    int started = 0, space = 0;
    while (text && *text) {
        const char letter[] = {any_case && *text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text, 0};
        const char *piece = letter;
        size_t used = 1;
        for (size_t i = 0; i < sizeof folds / sizeof *folds; i++)
            if (*text == *folds[i][0] && !strncmp(text, folds[i][0], strlen(folds[i][0])))
                piece = folds[i][1], used = strlen(folds[i][0]);
        text += used;
        if (*piece == ' ') {
            space = started;
            continue;
        }
        if ((space && *key++ != ' ') || strncmp(key, piece, strlen(piece))) return 0;
        key += strlen(piece);
        started = 1, space = 0;
    }
    return !*key;
}""",
}


def _string(text: str) -> str:
    # "?" could start a trigraph. Octal escapes end after three digits, where hexadecimal ones run on.
    safe = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(safe)}"'


def _strings(texts: Iterable[object]) -> str:
    return ", ".join([*(_string(str(text)) for text in texts), "NULL"])


def _remark(text: str) -> str:
    """Text that can neither end a comment nor continue it on the next line."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", visible(text))


def _number(value: float) -> str:
    if isinstance(value, bool):
        return str(int(value))
    return repr(value) if math.isfinite(value) else repr(value).replace("inf", "INFINITY").upper()


def _leaf(leaf: Step) -> str:
    value = leaf.detail
    if leaf.operation == "level":
        return f"matches(texts[{value.column}], {_string(value.key)}, {value.any_case:d})"
    if leaf.operation == "code":
        return f"({' || '.join(f'amount(texts[{value.column}]) == {x!r}' for x in value.amounts)})"
    if leaf.operation in ("column", "log_odds"):
        return f"{'numbers' if leaf.operation == 'column' else 'log_odds'}[{value}]"
    return f"{{{', '.join(map(_number, value))}}}" if leaf.operation == "weights" else _number(value)


_NAMES = {"power": "pow", "absolute": "fabs", "arctan": "atan", "minimum": "smaller", "maximum": "larger"}
_C = Language(
    {
        **{
            name: f"{_NAMES.get(name, name)}({{all}})"
            for name in (*ARITHMETIC, "isnan", "isfinite", "finite_or")
        },
        **OPERATORS,
        "logical_and": "({0} && {1})",
        "logical_or": "({0} || {1})",
        "logical_not": "!({0})",
        "where": "({0} ? {1} : {2})",
        "array": "{{{all}}}",
        "dot": "dot({all}, {count})",
    },
    _leaf,
)


def _folds(keys: list[str]) -> str:
    """Every kind of space, and each letter beyond ASCII whose folded form occurs in a category."""
    pairs = {x: " " for x in letters() if x.isspace()} | foldings(keys)
    return ", ".join(f"{{{_string(letter)}, {_string(folded)}}}" for letter, folded in pairs.items())


def _body(lines: list[Assignment], results: list[str], output: str) -> str:
    declarations = {"array": "const double {}[]", "weights": "static const double {}[]"}
    code = [
        declarations.get(line.step.operation, "const int {}" if line.step.flag else "const double {}").format(
            line.name
        )
        + f" = {line.text};"
        + (f" /* {_remark(line.comment)} */" if line.comment else "")
        for line in lines
    ]
    code += [f"{output}[{index}] = {text};" for index, text in enumerate(results)]
    return "\n".join(f"    {line}" for line in code)


def _call(field: Field, start: int) -> str:
    """How the caller gets a recording into its places."""
    if field.layout is None or field.layout.image:
        return ", line by line"
    if field.layout.filling == "none":
        return ", then NAN"
    stretch = field.layout.filling == "stretch"
    return f": compose_fill(samples, count, numbers + {start}, {field.width}, {stretch:d})"


def write(model: Model) -> str:
    plan = Plan(model, only_text=True)
    log_odds, chances = assignments(plan, _C), link(model, _C)
    cautions, blank = plan.cautions(), plan.blank()
    steps = ordered([*plan.log_odds, *cautions.values(), blank, *(line.step for line in chances[0])])
    needed = {"minimum", *(current.operation for current in steps)}
    helpers = "".join(f"\n{code}\n" for name, code in _HELPERS.items() if name in needed)
    if keys := [current.detail.key for current in steps if current.operation == "level"]:
        helpers = helpers.replace("FOLDS", _folds(keys))
    layout = [
        f" *   {array}[{index}]  {_remark(column)}" + TIME_UNITS.get(plan.roles[column], "")
        for array, columns in (("numbers", plan.numbers), ("texts", plan.texts))
        for index, column in enumerate(columns)
    ]
    for field, start in plan.recordings.items():
        places = f"numbers[{start}] to [{start + field.width - 1}]"
        layout.append(f" *   {places}  {_remark(field.name)}{_call(field, start)}")
    helpers += _FILL * bool(plan.recordings)
    binary = len(model.classes) == 2
    return _FILE.format(
        summary="\n".join(f" * {_remark(line)}" for line in summary(model)),
        layout="\n".join(layout) or " *   (this model reads no column)",
        number_count=plan.number_count,
        text_count=len(plan.texts),
        class_count=len(model.classes),
        program_count=len(model.programs),
        numbers=_strings(plan.numbers),
        texts=_strings(plan.texts),
        classes=_strings(plain_classes(model)),
        caution_count=len(cautions),
        caution_texts=_strings(cautions),
        cautions=_body(*straight(_C, list(cautions.values()), {}), "flags"),
        blank=_body(*straight(_C, [blank], {}), "blank"),
        helpers=helpers,
        log_odds=_body(*log_odds, "log_odds"),
        link=_body(*chances, "probability"),
        choice=f"    return probability[1] > {float(model.cutoff)!r};" if binary else _LIKELIEST,
    )
