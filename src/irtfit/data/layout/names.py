"""What the names of columns and rows say. Every convention of a tool or a field is listed here."""

import re
from functools import lru_cache

_WHO = "person|student|respondent|participant|subject|examinee|candidate|user|case|model|pupil|patient"
_ROLES = {
    "id": rf"id|pid|uid|({_WHO})(_?(id|no|number|code))?|id_?({_WHO}|stud|number)"
    r"|(response|record|study|zip_grade)_?id",
    "row numbers": r"|unnamed_0|index_level_0|index|row|row_?names|row_?number",
    "count": r"freq|frequency|count|counts",
    "name": r"(user|full)?_?name|e_?mail(_address)?",
    "background": r"(.*_)?(ids?|names?|total|timestamp)|(first|last|sur)name|cov_.*|id_.*"
    r"|id(book|school|class|cntry|teach)"
    r"|group|grp|age|sex|gender|female|male|education|school|class|cohort|condition|treatment|treat"
    r"|country|region|race|ethnicity|language|year|wave|site|booklet|form|version|grade(_\d+_\d+)?"
    r"|(sampl(e|ing)_?|survey_?|student_?|final_?)?(weights?|wt|wgt)|totwgt|senwgt|houwgt|w_fs.*"
    r"|(total|sum|raw|mean|test|overall)_?(score|points|correct)|score|sum|mean|average|percent|pct"
    r"|(n|num|number(_of)?|percent)_?(in)?correct|theta"
    r"|(start|end|recorded)?_?(date|time)|duration(_in_seconds)?"
    # Qualtrics, REDCap, Canvas and ZipGrade.
    r"|ip_?address|recipient_.*|external_.*|location_l.*|distribution_channel|user_language|sc0"
    r"|.*_(first_click|last_click|page_submit|click_count)|q\d+(_\d+)*_(text|do(_\d+)?)|(fl_\d+)_do.*"
    r"|redcap_.*|(.*_)?complete|event_name|repeat_inst.*|survey_identifier"
    r"|.*(current|final)_(score|points|grade)|section|attempt|submitted"
    r"|key_version|num_questions|(earned|possible)_points|points_possible",
    # These could also name items, so they count only beside a tool's own ids.
    "status": r"status|state|progress|finished",
    "checkbox": r".*___\w+|.*_choice_.*",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}

ITEM = ("item", "item_id", "itemid", "question", "question_id", "problem_id")
RESPONSE = ("resp", "response", "correct", "score", "answer", "value")
RAW_RESPONSE = ("response", "answer")
TASK = ("task", "benchmark", "dataset")

KEY_ROW = {"key", "answer key", "answers", "answer", "answer_key", "correct", "correct answer"}
OTHER_ROWS = {
    "total", "totals", "grand total", "subtotal", "sum", "average", "averages", "avg", "mean", "means",
    "median", "overall average", "group average", "class average", "sd", "std dev", "standard deviation",
    "minimum", "maximum", "count", "percent correct", "% correct", "p-value", "difficulty", "points",
    "points possible", "max points", "max score", "type", "topic", "task", "student, test", "test student",
}  # fmt: skip
"""Labels of rows that are not persons."""
NOT_RESPONDENTS = {
    **dict.fromkeys(
        (1, 9, 17, "survey preview", "survey preview spam", "offline survey preview"), "a preview"
    ),
    **dict.fromkeys((2, "survey test"), "a test response"),
    **dict.fromkeys((8, 12, 40, "spam", "imported spam", "ex spam"), "marked as spam"),
}
"""The values of Qualtrics' Status."""
NO_ANSWER = re.compile(
    r".*\b(prefer not|rather not|refus\w+|declined?|do(n.?t| not) know|not applicable|does not apply"
    r"|no (answer|response|opinion)|not (answered|reached|administered)|omitted|skipped"
    r"|missing|invalid|dk)\b.*"
)
"""Value labels that are no point on a scale."""


def words(name: object) -> str:
    """`record_id`, from `Record ID` or `recordId`."""
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name))).strip("_").lower()


@lru_cache(maxsize=4096)
def role_by_name(name: str) -> str:
    """A key of `_ROLES`, or '' for what may be an item."""
    if re.fullmatch(r"[A-Za-z]+[_.]?\d+", name) and not name.startswith(("cov_", "SC0")):
        return ""
    if name.strip() and not words(name):
        return ""
    return next((role for role, pattern in _PATTERNS.items() if pattern.fullmatch(words(name))), "")


def is_question(name: str) -> bool:
    """Whether a column is headed by a question's wording, which may end in any word."""
    return len(name.split()) > 4
