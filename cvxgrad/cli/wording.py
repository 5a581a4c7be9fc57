"""The library's advice, put in terms of commands and options."""

import re

CALL = r"\((?:[^()]|\([^()]*\))*\)"
TRANSLATIONS = [
    (r" The attempt is in this error's `fit`\.", ""),
    (rf"cg\.mtp2_test{CALL}", "`cvxgrad check --test`"),
    (r"Covariance\(matrix, repair=True\)", "--repair"),
    (r" To fit a table of counts, pass Counts\(table\).*", ""),
    (r"Ising\(method='pseudo'\)", "`cvxgrad ising --method pseudo`"),
    (r"\bSigned(?:MTP2|Ising)\b(?:\(\))?", "--signed"),
    (r"\bDiscreteMTP2\b(?:\(\))?", "`cvxgrad ising --table`"),
    (r"(?<=use )Ising\b(?:\(\))?|(?<=need )Ising\b", "`cvxgrad ising`"),
    (r"or max_degree=\d+, |penalty_path with ", ""),
    (r"\bMTP2\(alpha=\.\.\.\)", "`cvxgrad mtp2 --alpha`"),
    (r"\bMTP2\(\)", "`cvxgrad mtp2`"),
    (rf"\bGraphicalLasso\b(?:{CALL})?", "`cvxgrad glasso`"),
    (r"\blevels=\{(.*?): \[lowest, \.\.\., highest\]\}", r"--levels \1=lowest,...,highest"),
    (r"cg\.SurveyWeights", "--survey-weights"),
    (r"\bheader=True\b", "--header"),
    (r"\b(missing|solver|method|decimal|criterion)=['\"]([^'\"]+)['\"]", r"--\1 \2"),
    (r"(?<=with )(columns|encoding|solver)=", r"--\1"),
]


def in_options(text: str) -> str:
    """`text` with each Python call or argument that has a command-line form replaced by it."""
    for pattern, replacement in TRANSLATIONS:
        text = re.sub(pattern, replacement, text)
    return text
