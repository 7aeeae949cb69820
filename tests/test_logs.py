"""Logs of lm-evaluation-harness and Inspect, laid out as their sources write them."""

import json
import math

import pytest

import irtfit
from irtfit import InputError
from irtfit.data.readers.inspect_logs import zipfile

MAY, JUNE = "2026-05-01T10-00-00.123456", "2026-06-01T10-00-00.123456"


def lines(metric, scores, filter="none", samples=None, **more):
    """With `samples`, each question has that many generations."""
    answer = "x" if samples is None else ["x"] * samples
    common = {"doc": {"gap": math.nan}, "filtered_resps": [answer]}
    if filter is not None:
        common |= {"filter": filter, "metrics": [metric, *more]}
    return [{"doc_id": n, **common, metric: score, **more} for n, score in enumerate(scores)]


def harness_run(folder, tasks, model=None, time=MAY, arguments="", ending="jsonl", results="results"):
    folder.mkdir(parents=True, exist_ok=True)
    for task, records in tasks.items():
        (folder / f"samples_{task}_{time}.{ending}").write_text("\n".join(map(json.dumps, records)))
    if model:
        names = {"model_name": model, "model_name_sanitized": model.replace("/", "__")}
        content = names | {"config": {"model_args": f"pretrained={model}{arguments}"}}
        (folder / f"{results}_{time}.json").write_text(json.dumps(content))


def inspect_log(path, scores, model="m", status="success", compression=zipfile.ZIP_ZSTANDARD, **spec):
    """`scores` holds each epoch's list of values, or of dicts by scorer. `None` is an error."""
    samples = [
        {"id": n, "epoch": epoch, "scores": {}, "error": "Timeout"}
        if value is None
        else {
            "id": n,
            "epoch": epoch,
            "scores": {
                name: {"value": own}
                for name, own in (value if isinstance(value, dict) else {"match": value}).items()
            },
        }
        for epoch, values in enumerate(scores, 1)
        for n, value in enumerate(values, 1)
    ]
    spec = {"task": "evals/quiz", "model": model, "task_id": path.stem, "created": "2026-05-01"} | spec
    header = {"version": 2, "status": status, "eval": spec}
    if path.suffix == ".json":
        path.write_text(json.dumps(header | {"samples": samples}))
        return path
    members = {"_journal/start.json": {"eval": spec}, "_journal/summaries/1.json": samples}
    if status != "started":
        members |= {"summaries.json": samples, "header.json": header}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, json.dumps(content))
    return path


def responses(path, **options):
    """Each model's responses to each item, sorted."""
    long = irtfit.read(path, **options).to_long()
    return {model: own.groupby("item")["resp"].agg(sorted).to_dict() for model, own in long.groupby("id")}


def following_the_refusal(path, match, **options):
    with pytest.raises(InputError, match=match) as refusal:
        irtfit.read(path, **options)
    assert refusal.value.suggestion
    return responses(path, **options | refusal.value.suggestion)


@pytest.fixture
def several_tasks(tmp_path):
    tasks = {
        "arc_easy": lines("acc", [1.0, 0.0], acc_norm=0.0),
        "gsm8k": lines("exact_match", [0.0], "strict-match")
        + lines("exact_match", [1.0], "flexible-extract"),
        "humaneval": lines("pass@1", [1.0], "create_test", samples=1),
        "ifeval": lines("prompt_level_strict_acc", [True], inst_level_strict_acc=[True, False]),
        "truthfulqa_mc2": lines("acc", [1.0, 0.37]),
    }
    harness_run(tmp_path / "org__a", tasks, "org/a")
    return tmp_path


def test_each_task_has_a_default_score_and_fractions_are_left_out(several_tasks):
    expected = {"arc_easy:0": [1], "arc_easy:1": [0], "gsm8k:0": [0], "humaneval:0": [1], "ifeval:0": [1]}
    assert responses(several_tasks) == {"org/a": expected}
    data = irtfit.read(several_tasks)
    assert "gsm8k scored by exact_match,strict-match (not exact_match,flexible-extract)" in data.audit.layout
    assert "0.37" in data.audit.set_aside["truthfulqa_mc2"]
    assert list(data.tasks) == ["arc_easy", "arc_easy", "gsm8k", "humaneval", "ifeval"]


@pytest.mark.parametrize(
    ("response", "arc", "gsm8k"),
    [
        ("exact_match,flexible-extract", 1, 1),
        (",flexible-extract", 1, 1),
        ("acc_norm", 0, 0),
        (["acc_norm", "flexible-extract"], 0, 1),
    ],
)
def test_response_chooses_another_score_where_a_task_has_it(several_tasks, response, arc, gsm8k):
    found = responses(several_tasks, response=response)["org/a"]
    assert (found["arc_easy:0"], found["gsm8k:0"]) == ([arc], [gsm8k])


def test_tasks_are_chosen_before_they_are_read(several_tasks):
    (several_tasks / "org__a" / f"samples_broken_{MAY}.jsonl").write_text('{"doc_id": 0, "acc": 1}\n{"doc')
    assert list(responses(several_tasks, items=["arc*", "gsm8k"])["org/a"]) == [
        "arc_easy:0", "arc_easy:1", "gsm8k:0",
    ]  # fmt: skip
    assert list(responses(several_tasks, items=["arc_easy:1", "ifeval:*"])["org/a"]) == [
        "arc_easy:1",
        "ifeval:0",
    ]
    for options, message in [
        ({}, "Line 2 of samples_broken"),
        ({"items": "arc_esy"}, "Did you mean 'arc_easy'"),
        ({"items": "truthfulqa_mc2"}, "truthfulqa_mc2 cannot be read"),
        ({"items": "arc_easy", "response": "f1"}, "no task has the score 'f1'"),
    ]:
        with pytest.raises(InputError, match=message):
            irtfit.read(several_tasks, **options)


def test_a_fractional_score_points_to_one_that_is_not(tmp_path):
    harness_run(tmp_path, {"gen": lines("bleu_max", [31.5, 2.5], bleu_acc=1)}, "a")
    assert following_the_refusal(tmp_path, "31.5") == {"a": {"gen:0": [1], "gen:1": [1]}}


def test_old_logs_whose_filters_have_no_names_are_refused(tmp_path):
    gsm8k = lines("exact_match", [0.0, 1.0], None) + lines("exact_match", [1.0, 1.0], None)
    harness_run(tmp_path, {"gsm8k": gsm8k, "arc": lines("acc", [1.0, 0.0], None)}, "a")
    assert following_the_refusal(tmp_path, "gsm8k repeat each doc_id") == {"a": {"arc:0": [1], "arc:1": [0]}}


def test_models_are_named_by_their_results_or_else_their_folders(tmp_path):
    arc, piqa = {"arc": lines("acc", [1, 0])}, {"piqa": lines("acc", [0])}
    harness_run(tmp_path / "all", arc, "org/a", MAY)
    harness_run(tmp_path / "all", arc, "org/b", JUNE, results="mine")
    harness_run(tmp_path / "piqa" / "org__a", piqa)
    harness_run(tmp_path / "arc" / "c", arc, ending="json")
    harness_run(tmp_path / "piqa" / "c", piqa)
    harness_run(tmp_path / "early", arc, "org/a", arguments=",revision=step1000,dtype=float")
    sizes = {model: len(own) for model, own in responses(tmp_path).items()}
    assert sizes == {"c": 3, "org/a": 3, "org/a@step1000": 2, "org/b": 2}
    assert list(responses(tmp_path / "all" / f"samples_arc_{JUNE}.jsonl")) == ["org/b"]
    assert list(responses(tmp_path / "arc" / "c" / f"samples_arc_{MAY}.json")) == ["c"]


def test_the_samples_behind_pass_at_k_are_trials(tmp_path):
    tasks = {
        "one": lines("pass@1", [0.0, 0.4, 1.0], "create_test", samples=5),
        "two": lines("pass@2", [1 - 3 / 10], "create_test", samples=5),
    }
    harness_run(tmp_path, tasks, "a")
    two_of_five = [0, 0, 0, 1, 1]
    assert responses(tmp_path)["a"] == {
        "one:0": [0] * 5, "one:1": two_of_five, "one:2": [1] * 5, "two:0": two_of_five,
    }  # fmt: skip


def test_several_runs_are_trials_unless_their_settings_differ(tmp_path):
    harness_run(tmp_path, {"arc": lines("acc", [1, 0])}, "a", MAY)
    harness_run(tmp_path, {"arc": lines("acc", [0])}, "a", JUNE)
    both = {"a": {"arc:0": [0, 1], "arc:1": [0]}}
    assert responses(tmp_path) == both
    assert responses(tmp_path, repeats="first") == {"a": {"arc:0": [1], "arc:1": [0]}}
    harness_run(tmp_path, {}, "a", JUNE, ",load_in_4bit=True")
    assert following_the_refusal(tmp_path, "different settings") == {"a": {"arc:0": [0], "arc:1": [0]}}
    assert responses(tmp_path, repeats="all") == both


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("log.eval", {}),
        ("log.eval", {"compression": zipfile.ZIP_DEFLATED}),
        ("log.eval", {"status": "started"}),
        ("log.json", {}),
    ],
)
def test_inspects_epochs_are_trials(tmp_path, name, options):
    path = inspect_log(tmp_path / name, [["C", "P", True, "no"], ["I", "N", math.nan, None]], **options)
    expected = {"m": {"quiz:1": [0, 1], "quiz:2": [0, 0], "quiz:3": [1], "quiz:4": [0]}}
    assert responses(path) == responses(tmp_path) == expected
    assert responses(path, repeats="first")["m"]["quiz:1"] == [1]
    layout = irtfit.read(path).audit.layout
    assert "partly correct counts as wrong (1 time)" in layout
    assert "1 sample with an error" in layout
    assert ("unfinished" in layout) == ("status" in options)


def test_a_folder_of_inspects_logs_with_a_retry_and_several_scorers(tmp_path):
    scored = {"match": "C", "judge": {"safe": False, "style": 0.3}}
    inspect_log(tmp_path / "failed.eval", [[scored, None]], status="error", task_id="t")
    inspect_log(tmp_path / "again.eval", [[scored, scored]], task_id="t", created="2026-05-02")
    inspect_log(tmp_path / "other.json", [["I", "C"]], model="n")
    inspect_log(tmp_path / "essay.eval", [[0.25]], task="essay")
    (tmp_path / "logs.json").write_text("{}")
    assert responses(tmp_path) == {"m": {"quiz:1": [1], "quiz:2": [1]}, "n": {"quiz:1": [0], "quiz:2": [1]}}
    assert list(irtfit.read(tmp_path).audit.set_aside) == ["essay"]
    assert responses(tmp_path, response="safe") == {"m": {"quiz:1": [0], "quiz:2": [0]}}
    assert "a run of n on quiz has no judge,safe" in irtfit.read(tmp_path, response="safe").audit.layout


def test_what_is_not_a_log_is_refused(tmp_path):
    with pytest.raises(InputError, match="folder with no logs"):
        irtfit.read(tmp_path)
    whole = inspect_log(tmp_path / "log.eval", [["C"]]).read_bytes()
    for name, content, message in [
        ("log.eval", whole[:-30], "not a whole log"),
        ("table.json", b"[1, 2]", "not a log of Inspect"),
        ("odd.json", b'{"eval": {"task": "t"}}', "missing required field `model`"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=message):
            irtfit.read(tmp_path / name)
    harness_run(tmp_path, {"arc": lines("acc", [1])})
    with pytest.raises(InputError, match="both"):
        irtfit.read(tmp_path)
