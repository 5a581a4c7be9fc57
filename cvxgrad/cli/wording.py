"""The library's advice, put in terms of commands and options."""

import re
import shlex

CALL = r"\((?:[^()]|\([^()]*\))*\)"
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A list or a dictionary of declarations, as an argument on its own or in a call that takes it.
DECLARATION = re.compile(
    r"(cg\.(?:Table|read_table|stream_table)\(\w+, )?\b(levels|kinds|missing_values)="
    rf"""(\{{(?:{QUOTED}|[^}}'"])*\}}|\[(?:{QUOTED}|[^]'"])*\])(?(1)\))"""
)
TRANSLATIONS = [
    (r" The attempt is in this error's `fit`\.", ""),
    (rf"cg\.mtp2_test{CALL}", "`cvxgrad check --test`"),
    (r"Covariance\(matrix, repair=True\)", "--repair"),
    (r"a matrix as Covariance\(matrix, n=\.\.\.\)", "that of a matrix with --n"),
    (r" To fit a table of counts, pass Counts\(table\).*", ""),
    (r"pass cg\.Counts\(table\); for rows, .*", "label its rows; for rows, name the --columns."),
    (r"cg\.Counts\.from_rows\(data\)", "--columns"),
    (r"Ising\(method='pseudo'\)", "`cvxgrad ising --method pseudo`"),
    (r"\bIsing\(ferromagnetic=False\)|\bferromagnetic=False", "--free"),
    (r"\bIsing\(alpha=[^()]*\)", "`cvxgrad ising --alpha`"),
    (r"\bSigned(?:MTP2|Ising)\b(?:\(\))?", "--signed"),
    (r"\bDiscreteMTP2\b(?:\(\))?", "`cvxgrad ising --table`"),
    (r"(?<=use )Ising\b(?:\(\))?|(?<=need )Ising\b", "`cvxgrad ising`"),
    (r"Drop one of the two, or leave the pair out of graph=", "Drop one of the two with --columns"),
    (r"or max_degree=\d+, |penalty_path with ", ""),
    (r"\bMTP2\(alpha=\.\.\.\)", "`cvxgrad mtp2 --alpha`"),
    (r"\bMTP2\(\)", "`cvxgrad mtp2`"),
    (rf"\bGraphicalLasso\b(?:{CALL})?", "`cvxgrad glasso`"),
    (r"cg\.SurveyWeights", "--survey-weights"),
    (r"\balpha=([\d.e-]+\d)\b(?!\))", r"--alpha \1"),
    (r"\bheader=True\b", "--header"),
    (r"\bheader=False\b", "--no-header"),
    (r"\bcovariance=False\b", "--rows"),
    (r"\b(missing|solver|method|decimal|criterion|weights)=['\"]([^'\"]+)['\"]", r"--\1 \2"),
    (r"(?<=with )(columns|encoding|solver|groups)=", r"--\1"),
    (
        r"\b([Ll]eave) (it|them|such columns|one of them) out\b(?! with)",
        r"\1 \2 out with --columns",
    ),
]


def in_options(text: str) -> str:
    """`text` with each Python call or argument that has a command-line form replaced by it."""
    text = DECLARATION.sub(_as_options, text)
    for pattern, replacement in TRANSLATIONS:
        text = re.sub(pattern, replacement, text)
    return text


def _as_options(match: re.Match[str]) -> str:
    """`levels={'a': [lowest, ..., highest]}` as `--levels a=lowest,...,highest`."""
    flag, given = "--" + match[2].replace("_", "-"), match[3]
    pairs = re.findall(rf"({QUOTED}|\d+): (\[[^]]*\]|{QUOTED})", given) if given[0] == "{" else []
    options = []
    for name, value in pairs or [("", given)]:
        cells = [cell.strip("'\"") for cell in re.findall(rf"{QUOTED}|[^][, ]+", value)]
        column = name.strip("'\"") + "=" * bool(name)
        options.append(f"{flag} {shlex.quote(column + (','.join(cells) or 'none'))}")
    return " ".join(options)
