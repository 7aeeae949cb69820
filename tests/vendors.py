"""Response files as survey and quiz tools write them, built from persons x items (NaN = unanswered).

Persons keep their order. `strays=True` adds rows that are not in the frame (previews, a test student).
"""

import csv
import io
import json

import pandas as pd

AGREE = ("Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree")
BOM = "\ufeff"


def _text(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", **dialect).writerows(rows)
    return out.getvalue()


def _people(frame):
    """Each person's number from 1, values (None = unanswered) and total."""
    for n, row in enumerate(frame.to_numpy(float, na_value=float("nan")).tolist(), 1):
        values = [None if pd.isna(x) else int(x) if x.is_integer() else x for x in row]
        yield n, values, sum(x or 0 for x in values)


def _when(n, form="%Y-%m-%d %H:%M:%S"):
    return (pd.Timestamp("2025-03-10 10:00") + pd.Timedelta(minutes=n)).strftime(form)


def _rated(values, words):
    return ["" if x is None else words[x - 1] if words else x for x in values]


def _marked(n, values):
    """Each item's number, chosen letter ("" = unanswered), keyed letter and points (0 if unanswered)."""
    for j, x in enumerate(values, 1):
        chosen = j if x == 1 else j + 1 + (n + j) % 3
        yield j, "" if x is None else "ABCD"[chosen % 4], "ABCD"[j % 4], x or 0


def _each(frame, *patterns):
    return [p.format(j=j, id=7000 + j) for j in range(1, frame.shape[1] + 1) for p in patterns]


def qualtrics(ratings, words=None, strays=False, delimiter=",", import_ids=True):
    """Qualtrics codes or choice text; TSV is a tab and UTF-16, the xlsx layout is import_ids=False."""
    standard = (  # name|label|ImportId
        "StartDate|Start Date|startDate;EndDate|End Date|endDate;Status|Response Type|status;"
        "IPAddress|IP Address|ipAddress;Progress|Progress|progress;"
        "Duration (in seconds)|Duration (in seconds)|duration;Finished|Finished|finished;"
        "RecordedDate|Recorded Date|recordedDate;ResponseId|Response ID|_recordId;"
        "RecipientLastName|Recipient Last Name|recipientLastName;"
        "RecipientFirstName|Recipient First Name|recipientFirstName;"
        "RecipientEmail|Recipient Email|recipientEmail;"
        "ExternalReference|External Data Reference|externalDataReference;"
        "LocationLatitude|Location Latitude|locationLatitude;"
        "LocationLongitude|Location Longitude|locationLongitude;"
        "DistributionChannel|Distribution Channel|distributionChannel;UserLanguage|User Language|userLanguage"
    )
    fields = standard.split(";") + _each(ratings, "Q1_{j}|How far do you agree? - Statement {j}|QID1_{j}")
    fields += ["Q1_DO|How far do you agree? - Display Order|QID1_DO"]
    for part in ("First Click", "Last Click", "Page Submit", "Click Count"):
        fields += [f"Q2_{part}|Timing - {part}|QID2_{part.upper().replace(' ', '_')}"]
    fields += ["Q3|Role - Selected Choice|QID3", "Q3_2_TEXT|Role - Other - Text|QID3_2_TEXT"]
    names, labels, ids = zip(*(f.split("|") for f in [*fields, "SC0|Score|SC_0000000001"]), strict=True)
    ids = [{"ImportId": i} | ({"timeZone": "America/Denver"} if i.endswith("Date") else {}) for i in ids]
    rows = [names, labels, [json.dumps(i, separators=(",", ":")) for i in ids]][: 3 if import_ids else 2]
    k = ratings.shape[1]
    odd = [(0, [1] * k, k, 1, 1), (-1, [5] * k, 5 * k, 8, 1), (-2, [None] * k, "", 0, 0)] * strays
    for n, values, total, status, done in odd + [(*person, 0, 1) for person in _people(ratings)]:
        kind = {0: "IP Address", 1: "Survey Preview", 8: "Spam"}[status] if words else status
        row = [_when(n), _when(n + 2 + n % 7), kind, "" if status == 1 else f"192.0.2.{n % 250}"]
        row += [100 if done else 20, 60 * (2 + n % 7), bool(done) if words else done, _when(n + 2 + n % 7)]
        row += [f"R_{n + 3:015}", "", "", "", "", *([10.5 + n % 9, -30.25] if done else ["", ""])]
        row += ["preview" if status == 1 else "anonymous", "EN", *_rated(values, words)]
        other = n % 5 == 0
        rest = ["|".join(str((n + j) % k + 1) for j in range(k)), 1.125 + n % 4, 40.25 + n % 9, 50.5 + n % 9]
        rest += [k + n % 3, ("Student", "Other")[other] if words else 1 + other, "Guest, part-time" * other]
        rows.append([*row, *(rest if done else [""] * len(rest)), total])
    return _text(rows, delimiter=delimiter)


def google_forms(ratings, words=AGREE):
    """A Google Forms survey download: a grid (words=None gives digits), checkboxes and a comment."""
    rows = [["Timestamp", *_each(ratings, "How far do you agree? [Statement {j}]"), "Devices", "Comments"]]
    for n, values, _ in _people(ratings):
        rest = [("Phone", "Laptop", "Phone;Laptop")[n % 3], f"Note {n},\nin two lines" * (n % 9 == 0)]
        rows.append([_when(n, "%Y/%m/%d %I:%M:%S %p GMT+1"), *_rated(values, words), *rest])
    return _text(rows, quoting=csv.QUOTE_ALL)


def google_forms_quiz(right):
    """A Google Forms quiz download, with an unscored name question; a skipped question scores 0."""
    asked = ["Name", *_each(right, "Question {j}")]
    rows = [["Timestamp", "Total score", *(q + s for q in asked for s in ("", " [Score]", " [Feedback]"))]]
    for n, values, total in _people(right):
        row = [_when(n, "%Y/%m/%d %I:%M:%S %p GMT+1"), f"{total:.2f} / {len(values)}"]
        cells = [c for _, a, _, x in _marked(n, values) for c in (a and f"Option {a}", f"{x:.2f} / 1", "")]
        rows.append([*row, f"Student {n}", "-- / 0", "", *cells])
    return _text(rows, quoting=csv.QUOTE_ALL)


def redcap(ratings, words=None, strays=False):
    """REDCap raw codes (labels if given words), with a calculated total, checkboxes and form status."""
    head = ["record_id", "redcap_event_name", "redcap_survey_identifier", "mood_timestamp"]
    head += [*_each(ratings, "mood_{j}"), "mood_total", "device___1", "device___2", "mood_complete"]
    event, box, state = "baseline_arm_1", (0, 1), (0, 2)
    if words:
        head = ["Record ID", "Event Name", "Survey Identifier", "Survey Timestamp"]
        head += [*_each(ratings, "Statement {j}"), "Total score"]
        head += ["Devices (choice=Phone)", "Devices (choice=Laptop)", "Complete?"]
        event, box, state = "Baseline", ("Unchecked", "Checked"), ("Incomplete", "Complete")
    rows = [head]
    for n, values, total in _people(ratings):
        rows.append([n, event, "", _when(n), *_rated(values, words), total])
        rows[-1] += [box[n % 2], box[n % 3 == 0], state[1]]
    blank = [""] * (ratings.shape[1] + 1)
    rows += [[len(rows), event, "", "[not completed]", *blank, box[0], box[0], state[0]]] * strays
    return BOM + _text(rows)


def redcap_labels(ratings, words=AGREE, strays=False):
    """REDCap's labels export: question wording in the header and choice text in the cells."""
    return redcap(ratings, words, strays)


def _moodle(n, grade):
    who = [f"Student {n}", "Sample", f"student{n}@example.org"]
    start, end = (_when(m, "%d %B %Y  %I:%M %p") for m in (n, n + 5 + n % 9))
    if grade == "-":
        return [*who, "In progress", start, "-", "-", "-"]
    return [*who, "Finished", start, end, f"{5 + n % 9} mins {2 + n % 50} secs", grade]


_MOODLE = ("Last name", "First name", "Email address", "State", "Started on", "Completed", "Time taken")


def moodle_grades(right, out_of=None, strays=False):
    """Moodle's Grades report; out_of (10 by Moodle's default) rescales marks, as in "Q. 1 /0.83"."""
    k = right.shape[1]
    mark = (out_of or k) / k
    rows = [[*_MOODLE, f"Grade/{mark * k:.2f}", *_each(right, f"Q. {{j}} /{mark:.2f}")]]
    for n, values, total in _people(right):
        rows.append(_moodle(n, f"{total * mark:.2f}"))
        rows[-1] += ["-" if x is None else f"{x * mark:.2f}" for x in values]
    if strays:
        rows.append(_moodle(len(rows), "-") + ["-"] * k)
        rows.append(_moodle(len(rows), "Not yet graded") + [f"{mark:.2f}"] * (k - 1) + ["Requires grading"])
    means = right.astype(float).fillna(0).mean() * mark
    return BOM + _text([*rows, ["Overall average", *[""] * 6, *(f"{x:.2f}" for x in (means.sum(), *means))]])


def moodle_responses(right, strays=False):
    """Moodle's Responses report with right answers switched on; it has no average row."""
    rows = [[*_MOODLE, f"Grade/{right.shape[1]:.2f}", *_each(right, "Response {j}", "Right answer {j}")]]
    for n, values, total in _people(pd.concat([right, right[:1] * float("nan")]) if strays else right):
        rows.append(_moodle(n, f"{total:.2f}" if n <= len(right) else "-"))
        for _, a, key, _ in _marked(n, values):
            rows[-1] += [f"Option {a}" if a else "-", f"Option {key}"]
    return BOM + _text(rows)


def canvas_quiz(right):
    """Canvas Classic Quizzes Student Analysis; a skipped question has no answer and 0 points."""
    head = ["name", "id", "sis_id", "section", "section_id", "section_sis_id", "submitted", "attempt"]
    rows = [[*head, *_each(right, "{id}: Question {j}", "1.0"), "n correct", "n incorrect", "score"]]
    for n, values, total in _people(right):
        row = [f"Student {n}", 500 + n, f"S{n:05}", f"Section {n % 2}", 31 + n % 2, "", f"{_when(n)} UTC", 1]
        row += [c for _, a, _, x in _marked(n, values) for c in (a and f"Option {a}", float(x))]
        rows.append([*row, values.count(1), len(values) - values.count(1), float(total)])
    return _text(rows)


def canvas_new_quiz(right):
    """Canvas New Quizzes Student Analysis: five columns a question, four of their names repeated."""
    head = ["Name", "ID", "SectionIDs", "SectionNames", "Submitted", "ElapsedTime", "Attempt"]
    head += _each(right, "ItemID", "ItemType", "Question {j}", "EarnedPoints", "Status")
    rows = [[*head, "NumberOfCorrect", "NumberOfIncorrect", "NoResponse", "PointsPossible", "OverallScore"]]
    for n, values, total in _people(right):
        row = [f"Student {n}", 500 + n, 31, "Section 1", f"{_when(n)} UTC", f"00:{10 + n % 40}:00", 1]
        for j, a, _, x in _marked(n, values):
            row += [7000 + j, "choice", a and f"Option {a}", float(x), "Graded"]
        good, skipped, k = values.count(1), values.count(None), len(values)
        rows.append([*row, good, k - good - skipped, skipped, float(k), float(total)])
    return _text(rows)


def canvas_gradebook(right, strays=False):
    """The Canvas Gradebook, one assignment an item; strays are the posting row and the test student."""
    k = right.shape[1]
    sums = ["Current Points", "Final Points", "Current Score", "Unposted Current Score", "Final Score"]
    sums = [group + s for group in ("Assignments ", "") for s in (*sums, "Unposted Final Score")]
    rows = [["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *_each(right, "Task {j} ({id})")]]
    rows[0] += sums
    rows += [[*[""] * 5, "Manual Posting", *[""] * (k + 11)]] * strays
    rows.append(["    Points Possible", *[""] * 4, *["1.00"] * k, *["(read only)"] * 12])
    for n, values, total in [*_people(right), *[(0, [None] * k, 0)] * strays]:
        who = [f"{n}, Student", 500 + n, f"S{n:05}", f"student{n}"] if n else ["Student, Test", 500, "", "f0"]
        now = 100 * total / (k - values.count(None)) if values.count(None) < k else None
        cells = values + [total, total, now, now, 100 * total / k, 100 * total / k] * 2
        rows.append([*who, "Section 1", *("" if x is None else f"{x:.2f}" for x in cells)])
    return _text(rows)


def zipgrade_standard(right):
    """ZipGrade's standard format: points only, so a blank bubble reads as 0."""
    head = ["Quiz Name", "Class", "ZipGrade ID", "External Id", "First Name", "Last Name", "Num Questions"]
    rows = [[*head, "Num Correct", "Percent Correct", "Key Version", *_each(right, "Q{j}")]]
    for n, values, total in _people(right):
        row = ["Quiz 1", "Class 1", 1000 + n, "", "Student", n, len(values), total]
        rows.append([*row, round(100 * total / len(values), 1), "A", *(x or 0 for x in values)])
    return _text(rows)


def zipgrade_full(right):
    """ZipGrade's full format: each question's response, key, points and mark (C or X)."""
    head = ["QuizName", "QuizClass", "FirstName", "LastName", "StudentID", "CustomID", "Earned Points"]
    head += ["Possible Points", "PercentCorrect", "QuizCreated", "DataExported", "Key Version"]
    rows = [head + _each(right, "Stu{j}", "PriKey{j}", "Points{j}", "Mark{j}")]
    for n, values, total in _people(right):
        row = ["Quiz 1", "Class 1", "Student", n, 1000 + n, "", total, len(values)]
        row += [round(100 * total / len(values), 2), _when(0), _when(900), "A"]
        rows.append(row + [c for _, a, key, x in _marked(n, values) for c in (a, key, x, "XC"[x == 1])])
    return _text(rows)
