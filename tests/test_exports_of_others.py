"""Files as survey tools, quiz tools and spreadsheets really export them."""

import json
import shlex

import numpy as np
import pandas as pd
import plain
import pyreadstat
import pytest
import vendors
import xlsxwriter
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import irtfit
from irtfit import FitWarning, InputError, Responses

RIGHT = plain.binary(80, 8).rename(columns=str.upper)
RATED = plain.ratings(80, 8, cuts=(-2, -0.7, 0.7, 2), missing=0.03).rename(columns=str.upper) + 1
SKIPPED = RIGHT.mask(np.eye(80, 8, dtype=bool))


@pytest.fixture
def follow(run, tmp_path):
    """Follow a refusal's remedy, in Python and pasted into the command. Both must read the same."""

    def follow(path, message, remedy=0, flags="", **given):
        with pytest.raises(InputError, match=message) as refusal:
            irtfit.read(path, **given)
        chosen = refusal.value.remedies[remedy]
        data, pasted = irtfit.read(path, **given | chosen.options), shlex.join(chosen.flags)
        said = run("check", path, *shlex.split(flags), status=2).err
        assert f"({pasted})" in said
        assert len(said) < 700
        out = tmp_path / "followed.json"
        run("check", path, *shlex.split(f"{flags} {pasted}"), "--out", out, "--long")
        assert [row["resp"] for row in json.loads(out.read_text())] == data.to_long()["resp"].tolist()
        return data

    return follow


def assert_holds(data, expected):
    assert_array_equal(data.to_frame(), expected)


AFTER_AN_EMPTY_ROW = RATED.reindex(range(-1, 80))


WORDS = {"categories": vendors.AGREE}
VENDORS = {
    "qualtrics codes": (lambda: vendors.qualtrics(RATED, strays=True), {}, AFTER_AN_EMPTY_ROW, "ResponseId"),
    "qualtrics words": (
        lambda: vendors.qualtrics(RATED, vendors.AGREE, True),
        WORDS,
        AFTER_AN_EMPTY_ROW - 1,
        "ResponseId",
    ),
    "qualtrics, two headers": (lambda: vendors.qualtrics(RATED, import_ids=False), {}, RATED, "ResponseId"),
    "qualtrics tsv": (
        lambda: vendors.qualtrics(RATED, delimiter="\t").encode("utf-16"),
        {},
        RATED,
        "ResponseId",
    ),
    "google words": (lambda: vendors.google_forms(RATED), WORDS, RATED - 1, "person"),
    "google digits": (lambda: vendors.google_forms(RATED, None), {}, RATED, "person"),
    "google quiz": (lambda: vendors.google_forms_quiz(RIGHT), {}, RIGHT, "Name"),
    "redcap": (lambda: vendors.redcap(RATED), {}, RATED, "record_id"),
    "redcap labels": (lambda: vendors.redcap_labels(RATED), WORDS, RATED - 1, "Record ID"),
    "moodle": (lambda: vendors.moodle_grades(SKIPPED), {}, SKIPPED, "Email address"),
    "moodle out of 10": (lambda: vendors.moodle_grades(SKIPPED, 10.0), {}, SKIPPED, "Email address"),
    "moodle out of 7": (lambda: vendors.moodle_grades(RIGHT, 7.0), {}, RIGHT, "Email address"),
    "moodle responses": (lambda: vendors.moodle_responses(SKIPPED), {}, SKIPPED, "Email address"),
    "canvas": (lambda: vendors.canvas_quiz(RIGHT), {}, RIGHT, "id"),
    "canvas new": (lambda: vendors.canvas_new_quiz(RIGHT), {}, RIGHT, "ID"),
    "canvas gradebook": (lambda: vendors.canvas_gradebook(SKIPPED, strays=True), {}, SKIPPED, "ID"),
    "zipgrade": (lambda: vendors.zipgrade_standard(RIGHT), {}, RIGHT, "ZipGrade ID"),
    "zipgrade full": (lambda: vendors.zipgrade_full(RIGHT), {}, RIGHT, "StudentID"),
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_export_needs_no_option_but_the_order_of_words(vendor, write, follow):
    export, options, expected, ids = VENDORS[vendor]
    data = irtfit.read(path := write(export()), **options)
    assert_holds(data, expected)
    assert data.persons.name == ids
    if options:
        assert_holds(follow(path, "Text has no order"), expected)
    fit = irtfit.fit(data)
    assert_frame_equal(fit.scores(path), fit.scores())


def test_partial_marks_and_ungraded_attempts(write, follow):
    points = RIGHT.assign(Q2=(RIGHT["Q2"] + RIGHT["Q3"]) / 2)
    table = irtfit.read(write(vendors.moodle_grades(points, 7.0, strays=True))).to_frame()
    assert_array_equal(table[:80], points.assign(Q2=2 * points["Q2"]))
    assert table[80:].count(axis=1).tolist() == [0, 7]
    versions = vendors.zipgrade_standard(RIGHT).replace(",A,", ",B,", 30)
    assert_holds(follow(write(versions), "versions B and A"), RIGHT[:30])


def test_qualtrics_headings_are_labels_and_not_persons(cases, tmp_path):
    data = irtfit.read(cases / "qualtrics.csv")
    assert data.persons[0] == "R_0000"
    assert data.labels["Q2_3"] == "About your garden, how often do you - task 3"
    irtfit.fit(data).save(tmp_path / "fit.json")
    assert irtfit.load(tmp_path / "fit.json").items["label"].tolist() == data.labels.tolist()
    quiz, clean = (
        irtfit.read(cases / f, key=cases / "quiz_key.csv") for f in ("qualtrics_quiz.csv", "quiz_plain.csv")
    )
    assert_frame_equal(quiz.to_frame(), clean.to_frame())


@pytest.mark.parametrize(
    ("name", "shape", "skipped"),
    [
        ("moodle", (47, 8), ["'Overall average'"]),
        ("total_row", (8, 10), ["'Total'"]),
        ("merged_headings", (200, 10), []),
    ],
)
def test_rows_that_are_not_persons_are_skipped_and_listed(cases, name, shape, skipped):
    data = irtfit.read(cases / f"{name}.csv")
    assert (data.to_frame().shape, list(data.audit.skipped_rows.values())) == (shape, skipped)
    assert all(reason in data.audit.summary() for reason in skipped)


def test_summary_rows_with_and_without_labels(write, follow):
    table = RIGHT.rename(index="s{}".format).rename_axis("id")
    rows = {"Points Possible": [1] * 8, "Average": table.mean().round(2).tolist()}
    others = pd.DataFrame(rows, list(table)).T.rename_axis("id")
    whole = pd.concat([others[:1], table[:40], others[1:], table[40:]])
    for source in (whole, write(whole.to_csv())):
        assert_holds(Responses(source), RIGHT)
    for summary in (RIGHT.sum(), RIGHT.mean().round(2)):
        assert_holds(irtfit.read(write(pd.concat([RIGHT, summary.to_frame().T]).to_csv(index=False))), RIGHT)
    strange = write(pd.concat([RIGHT, (RIGHT.sum() // 9).to_frame().T]).to_csv(index=False))
    assert_holds(follow(strange, r"1 row \(81\) are unlike"), RIGHT)
    assert_holds(Responses(table, skip=["1-3", "s5", -1]), RIGHT.drop([0, 1, 2, 5, 79]))
    people = pd.DataFrame({"name": ["Max", *map(str, range(79))], "level": ["average", "high"] * 40})
    assert_holds(Responses(people.join(RIGHT)), RIGHT)


def test_a_key_row_beside_a_key_is_no_person(cases):
    own = irtfit.read(cases / "key_true_false.csv")
    table = pd.read_csv(cases / "key_true_false.csv", index_col=0)
    assert_holds(own, table[1:] == table.iloc[0])
    assert_frame_equal(irtfit.read(cases / "key_true_false.csv", key="BDACBATF").to_frame(), own.to_frame())


def test_a_column_that_breaks_the_pattern_of_names_is_never_fitted(cases, write, follow, run):
    with pytest.warns(FitWarning, match="Set aside source"):
        assert list(irtfit.read(cases / "background_code.csv").items) == [f"Q{n}" for n in range(1, 7)]
    assert "Items: Q1, Q2, Q3, Q4, Q5 and Q6." in run("check", cases / "background_code.csv").out
    others = {
        "female": np.arange(80) % 2,
        "IDBOOK": np.arange(80) % 2,
        "x_complete": 2,
        "hisei": np.arange(80.0),
        "code": "007",
    }
    data = irtfit.read(write(RIGHT.assign(**others).to_csv(index=False)))
    assert_holds(data, RIGHT)
    assert data.background.to_dict("list") == pd.DataFrame(others).to_dict("list")
    path = write(RIGHT.assign(passed=RIGHT.sum(axis=1) // 2).to_csv(index=False))
    assert_holds(follow(path, "passed may be no item"), RIGHT)
    assert len(irtfit.read(path, items=["Q*", "passed"]).items) == 9


def test_a_parquet_files_range_is_the_ids(tmp_path):
    RIGHT.set_axis(pd.RangeIndex(1, 81)).to_parquet(tmp_path / "a.parquet")
    assert irtfit.read(tmp_path / "a.parquet").persons.tolist() == list(range(1, 81))


def test_a_zero_that_is_no_category_stops_the_run(cases, follow):
    table = pd.read_csv(path := cases / "zero_no_answer.csv")
    assert_holds(follow(path, "does not behave as a lowest category"), table.replace(0, np.nan))
    assert_holds(follow(path, "does not behave", remedy=1), table)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        slopes = rng.uniform(0.3, 2, 6) * rng.choice([1, 1, -1], 6)
        real = plain.ratings(int(rng.choice([40, 300, 2000])), slopes, (-rng.uniform(3, 5), -1, 0.5, 2), seed)
        assert len(Responses(real)) == len(real)


def test_value_labels_mean_what_their_words_do(tmp_path, follow):
    def saved(table, labels):
        pyreadstat.write_sav(
            table,
            str(tmp_path / "a.sav"),
            variable_value_labels=dict.fromkeys(table, labels),
            column_labels={"Q1": "I sleep well"},
        )
        return tmp_path / "a.sav"

    path = saved(RATED.fillna(6), {1: "Never", 5: "Always", 6: "Prefer not to say"})
    assert_holds(follow(path, "'Prefer not to say'"), RATED)
    assert_holds(irtfit.read(path, missing=6), RATED)
    assert irtfit.read(path, categories=range(1, 7)).to_frame().max(axis=None) == 6
    data = irtfit.read(saved(2 - RIGHT, {1: "Correct", 2: "Incorrect"}))
    assert_holds(data, RIGHT)
    assert data.labels["Q1"] == "I sleep well"
    assert_frame_equal(irtfit.fit(data).scores(tmp_path / "a.sav"), irtfit.fit(data).scores())


def test_an_open_quotation_mark_is_refused_with_its_line(cases, write):
    with pytest.raises(InputError, match="on line 52 is left open"):
        irtfit.read(cases / "open_quote.csv")
    lines = RIGHT.astype(int).assign(comment="ok").to_csv().splitlines()
    for opened in ([5], [5, 9], [79]):
        for old, new in ((",ok", ',"ok'), (",", ',"')):
            text = "\n".join(
                line.replace(old, new, 1) if at in opened else line for at, line in enumerate(lines)
            )
            with pytest.raises(InputError, match=f"on line {opened[0] + 1} is left open"):
                irtfit.read(write(text))
    assert_holds(irtfit.read(write("\n".join(lines).replace(",ok", ',"one, two\nthree, four"', 3))), RIGHT)


def test_keys(cases, write):
    table = pd.read_csv(cases / "options_from_1.csv", index_col=0)
    key = pd.read_csv(cases / "key_in_first_column.csv", index_col="item")["key"]
    assert_holds(
        irtfit.read(cases / "options_from_1.csv", key=cases / "key_in_first_column.csv"), table == key
    )
    faulty = {
        "names 'Q 10', which the data lack, and has no answer for Q10": cases / "key_with_typo.csv",
        "no answer for Q10": (key - 1)[:9],
        "no answers below it": write("item,key\n"),
        "Give the answer key": None,
    }
    for message, given in faulty.items():
        with pytest.raises(InputError, match=message):
            irtfit.read(cases / "options_from_0.csv", key=given)
    for given in ([10] * 5, "10,10,10,10,10"):
        assert_holds(
            irtfit.read(cases / "ten_is_right.csv", key=given), pd.read_csv(cases / "ten_is_right.csv") == 10
        )


def test_weights_with_marks_for_thousands(cases):
    path = cases / "weights_with_commas.csv"
    assert_array_equal(irtfit.read(path, weight="weight").weights, pd.read_csv(path, thousands=",")["weight"])
    assert Responses(RIGHT.assign(w=["1,250", "2"] * 40), weight="w").weights[:2].tolist() == [1.25, 2]
    with pytest.raises(InputError, match="decimals or thousands"):
        Responses(RIGHT.assign(w=["1,250", "40"] * 40), weight="w")


def test_two_columns_of_responses_get_a_question(cases, follow):
    table = pd.read_csv(path := cases / "response_and_correct.csv")
    assert follow(path, "correct and response").to_long()["resp"].sum() == table["correct"].sum()


def test_items_in_rows(cases, write, follow):
    table = pd.read_csv(cases / "items_in_rows.csv", skiprows=4, index_col=0)
    data = follow(cases / "items_in_rows.csv", "The rows seem to be items")
    assert_holds(data, table.iloc[:, 4:].eq(table.iloc[:, 2], axis=0).T)
    assert (data.persons[0], data.items[0]) == ("900", "B1")
    turned = RIGHT.rename(index="model {}".format).T
    for label in ("item", "name"):
        assert_frame_equal(
            follow(write(turned.to_csv(index_label=label)), "seem to be items").to_frame(),
            turned.T.rename_axis("person"),
        )
    for source in (turned, turned.to_numpy()):
        assert_holds(Responses(source, transpose=True), RIGHT)


def test_valid_utf8_is_read_as_utf8(cases):
    assert irtfit.read(cases / "utf8_ids.csv").persons[0] == "奋拘结间奋拘结"


def test_a_workbooks_errors_formats_and_hidden_sheets(tmp_path):
    def saved(broken):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            for number, row in enumerate([list(RIGHT), *RIGHT.to_numpy()]):
                sheet.write_row(number, 0, row)
            sheet.write_blank("XFD1000000", None, workbook.add_format({"bold": True}))
            if broken:
                sheet.write_formula("B4", "=#REF!", None, "#REF!")
            workbook.add_worksheet("Lists").write("A1", "x")
            workbook.get_worksheet_by_name("Lists").very_hidden()
        return tmp_path / "a.xlsx"

    assert_holds(irtfit.read(saved(False)), RIGHT)
    with pytest.raises(InputError, match=r"'#REF!' \(1 time\) in Q2, first in row 3"):
        irtfit.read(saved(True))


def test_omitted_not_reached_and_not_given(write, follow, run, tmp_path):
    table = plain.binary(300, 12)
    table.iloc[:150, :4] = table.iloc[150:, 4:8] = np.nan
    table.iloc[::5, 8] = table.iloc[::7, 10:] = 9
    path = write(table.to_csv(index=False))
    assert_holds(irtfit.read(path, omitted=9), table.replace(9, 0))
    expected = table.replace(9, 0)
    expected.iloc[::7, 10:] = np.nan
    fit = irtfit.fit(irtfit.read(path, omitted=9, not_reached="missing"))
    assert_holds(fit.data, expected)
    assert fit.data.audit.booklets
    fit.save(tmp_path / "fit.json")
    for model in (irtfit.load(tmp_path / "fit.json"), irtfit.Model.from_items(fit.items)):
        assert_frame_equal(model.scores(path), fit.scores())
    given = {"omitted": "wrong", "missing": 9, "flags": "--omitted wrong --missing 9"}
    assert_holds(follow(path, "follow booklets", **given), table.replace(9, np.nan))
    assert_holds(follow(path, "follow booklets", 1, **given), table.fillna(0).replace(9, np.nan))

    stopped = plain.binary(300, 12, missing=0.02)
    assert (Responses(stopped).audit.early_stops, Responses(stopped).audit.booklets) == (0, False)
    stopped.iloc[::5, 8:] = np.nan
    assert Responses(stopped, omitted="wrong").audit.early_stops == pytest.approx(0.2, abs=0.02)
    assert "about 20% of the persons" in run("check", write(stopped.to_csv())).out


def test_long_form_with_waves_or_many_columns(write, follow):
    long = RIGHT.stack().rename_axis(["id", "item"]).rename("resp").reset_index()
    long = long.assign(school=long["id"] // 10)
    waves = pd.concat([long.assign(wave="spring, 1"), long.assign(resp=1 - long["resp"], wave="autumn")])
    path = write(waves.to_csv(index=False))
    data = follow(path, "differ in wave")
    assert_holds(data, RIGHT)
    assert data.background["school"].tolist() == (RIGHT.index // 10).tolist()
    assert follow(path, "differ in wave", 1).audit.repeated_trials == RIGHT.size
    assert_holds(follow(write(waves.drop(columns="wave").to_csv(index=False)), "640 rows repeat"), RIGHT)
    assert_holds(Responses(long.join(pd.DataFrame(np.zeros((640, 200))).add_prefix("x"))), RIGHT)
    tasks = Responses(waves.rename(columns={"wave": "task"}), items="autumn")
    assert tasks.tasks.to_dict() == {f"autumn:{name}": "autumn" for name in RIGHT}


def test_remedies_keep_the_options_already_given(write, follow, tmp_path):
    table = RATED.fillna(-9)
    table.iloc[20:40, 0] = 99
    assert_holds(
        follow(write(table.to_csv()), "'-9'", missing=99, flags="--missing 99"), table.mask(table.abs() > 5)
    )
    words = ["Never", "Seldom", "At times", "Often", "Always"]
    worded = RATED.map(lambda value: "Don't know, really" if np.isnan(value) else words[int(value) - 1])
    assert_holds(follow(write(worded.to_csv()), "no order"), RATED - 1)
    assert_holds(
        follow(write(RIGHT.assign(freq=2).to_csv(index=False)), "how many persons"),
        RIGHT.loc[RIGHT.index.repeat(2)],
    )
    assert_holds(
        follow(write(RIGHT.assign(Q9=np.arange(80)).to_csv(index=False)), "too many for an item"), RIGHT
    )
    rare = RIGHT.copy()
    rare.iloc[3, 3] = 2
    assert_holds(follow(write(rare.to_csv()), "'2'", 1), rare)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        RIGHT[:2].to_excel(book, sheet_name="Notes"), RIGHT.to_excel(book, sheet_name="All scores")
    assert_holds(follow(tmp_path / "a.xlsx", "sheets Notes and All scores"), RIGHT)
