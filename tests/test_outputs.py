"""Nothing is lost, replaced or left running in silence."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import plain
import psutil
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import irtfit
from irtfit import InputError
from irtfit.cli import main
from irtfit.parallel import count_workers

COMMAND = [sys.executable, "-m", "irtfit"]
DESIGN = 'replications = 3\nmodels = ["rasch", "2pl"]\n[data]\npersons = 100\nitems = 5\n'
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, pipes or links")
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain.binary(200, 5).astype(int).to_csv("exam.csv", index=False)
    Path("design.toml").write_text(DESIGN)
    Path("bank.csv").write_text("item,slope,intercept\na,1,0\nb,1.5,1\nc,0.7,-1\nd,1,0.5\n")


@pytest.fixture
def refusal(capsys):
    """The message of a command that must stop before it reads data or touches a file."""

    def refusal(command):
        before = contents()
        capsys.readouterr()
        assert run(command) == 2
        printed = capsys.readouterr()
        assert (printed.out, contents()) == ("", before)
        assert re.fullmatch("irtfit: error: .*\n", printed.err)
        return printed.err

    return refusal


def run(command):
    return main(command.split())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_folder_keeps_the_users_own_table(refusal):
    Path("items.csv").write_text("my own")
    assert "holds items.csv, which irtfit did not write" in refusal("fit exam.csv --out .")


def test_a_folder_replaces_its_own_tables_until_they_are_changed(refusal):
    assert run("fit exam.csv --model rasch --out 2pl") == 0
    first = Path("2pl/items.csv").read_bytes()
    assert run("compare exam.csv --models rasch,2pl --folds 2 --out 2pl") == 0
    assert run("fit exam.csv --model 2pl --out 2pl") == 0
    assert Path("2pl/items.csv").read_bytes() != first
    assert Path("2pl/comparison.csv").exists()
    Path("2pl/scores.csv").write_text("with my notes")
    assert "scores.csv" in refusal("fit exam.csv --out 2pl")
    Path("2pl/.irtfit-tables.json").write_text("[1]")
    assert "items.csv and scores.csv" in refusal("fit exam.csv --out 2pl")


def test_a_table_that_the_new_run_lacks_is_removed():
    assert run("items exam.csv --replicates 0 --out out") == 0
    assert Path("out/groups.csv").exists()
    assert run("items exam.csv --replicates 0 --statistics rmsd --out out") == 0
    assert not Path("out/groups.csv").exists()


def test_a_failed_run_leaves_the_earlier_tables_together(capsys):
    assert run("fit exam.csv --model rasch --out out --format xlsx") == 0
    pd.read_csv("exam.csv").assign(id=["x" * 40_000, *range(199)]).to_csv("long.csv", index=False)
    before = contents()
    assert run("fit long.csv --out out --format xlsx") == 2
    assert "40,000 characters" in capsys.readouterr().err
    assert contents() == before


@posix_only
def test_no_output_goes_into_an_input_folder_or_through_a_link(refusal):
    for model, row in enumerate(plain.binary(30, 5).astype(int).to_numpy().tolist()):
        Path(f"runs/m{model}").mkdir(parents=True)
        lines = (json.dumps({"doc_id": number, "acc": score}) for number, score in enumerate(row))
        Path(f"runs/m{model}/samples_task_2024-01-01T00-00-00.0.jsonl").write_text("\n".join(lines))
    Path("elsewhere.json").write_text("{}")
    Path("runs/m0/results.json").symlink_to("../../elsewhere.json")
    Path("alias").symlink_to("runs")
    Path("alias.csv").symlink_to("exam.csv")
    for output in ("--out runs/tables", "--save runs/m1/results.json", "--save alias/fit.json"):
        assert "inside the input folder" in refusal(f"fit runs {output}")
    assert "is an input file" in refusal("fit runs --save elsewhere.json")
    assert "is an input file" in refusal("check exam.csv --out alias.csv")
    result = irtfit.compare("runs", ["rasch", "2pl+prior"], folds=2)
    with pytest.raises(InputError, match="inside the input folder"):
        result.report("runs/report.html")
    with pytest.raises(InputError, match="inside the input folder"):
        result.fits["rasch"].save("runs/m1/results.json")


def test_a_read_only_file_is_kept(refusal):
    study, fit = irtfit.run_study("design.toml", jobs=1), irtfit.fit("exam.csv")
    for name, command, write in (
        ("kept.csv", "check exam.csv --out", lambda path: irtfit.export(fit.items, path, overwrite=True)),
        ("kept.json", "fit exam.csv --save", fit.save),
        ("kept.html", "study design.toml --report", study.report),
    ):
        Path(name).write_text("kept")
        Path(name).chmod(0o444)
        assert "read-only" in refusal(f"{command} {name}")
        with pytest.raises(InputError, match="read-only"):
            write(name)
        assert Path(name).read_text() == "kept"


def test_an_output_with_the_wrong_ending_is_refused(refusal):
    Path("notes.docx").write_text("notes")
    for command in ("compare exam.csv", "study design.toml", "plan bank.csv --models rasch,2pl"):
        assert ".html or .htm" in refusal(f"{command} --report notes.docx")
    assert "end in .json" in refusal("fit exam.csv --save bank.csv")
    for result in (irtfit.compare("exam.csv", ["rasch", "2pl"], 2), irtfit.run_study("design.toml", jobs=1)):
        with pytest.raises(InputError, match=r"\.html or \.htm"):
            result.report("notes.docx")
    assert Path("notes.docx").read_text() == "notes"


@pytest.mark.parametrize(
    "command",
    [
        "simulate --out a.csv --abilities a.csv",
        "simulate --abilities a.csv --parameters sub/../A.csv",
        "fit exam.csv --out out --format json --save out/items.json",
        "compare exam.csv --out page.html --report page.html",
    ],
)
def test_two_outputs_with_one_path(command, refusal):
    assert "would both write" in refusal(command)


def test_an_output_that_is_also_standard_output(refusal, monkeypatch):
    with Path("a.csv").open("w") as stream, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", stream)
        assert "standard output would both write" in refusal("simulate --abilities a.csv")


@posix_only
@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("check exam.csv --out a.csv", "a.csv"),
        ("fit exam.csv --out out", "out/scores.csv"),
        ("items exam.csv --replicates 0 --out out", "out/person_fit.csv"),
        ("compare exam.csv --models rasch,2pl --folds 2 --report a.html", "a.html"),
        ("simulate --parameters a.csv", "a.csv"),
        ("study design.toml --out out", "out/health.csv"),
        ("plan bank.csv --models rasch,2pl --persons 99 --replications 2 --out out", "out/takeover.csv"),
    ],
)
def test_files_are_written_though_nobody_reads_the_output(command, written, monkeypatch):
    def closed_pipe():
        reader, writer = os.pipe()
        os.close(reader)
        return os.fdopen(writer, "w", buffering=1)

    with closed_pipe() as out, closed_pipe() as err, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", out)
        patch.setattr("sys.stderr", err)
        assert run(command) == 141
    assert Path(written).exists()


def test_zeroed_bytes_in_a_study_never_change_its_results():
    whole = irtfit.run_study("design.toml", jobs=1, out="out").results
    part = max(Path("out/results").glob("*.parquet"))
    content = part.read_bytes()
    for start in range(0, len(content) - 48, 48):
        part.write_bytes(content[:start] + bytes(48) + content[start + 48 :])
        try:
            assert_frame_equal(irtfit.load_study("out").results, whole, check_exact=True)
        except InputError as error:
            assert f"{part} is damaged" in str(error)


@pytest.mark.parametrize("column", ["loglik", "elpl_mp", "n_params", "persons", "condition", None])
def test_a_part_without_checksums_must_hold_sane_values(column, refusal):
    shutil.copytree(Path(__file__).parent / "stored" / "study-format-1", "out")
    Path("out/results/.lock").touch()
    (part,) = Path("out/results").glob("*.parquet")
    table = pq.read_table(part)
    if column is None:
        table = table.drop_columns("bic")
    else:
        zeros = np.zeros_like(table[column].to_numpy())
        table = table.set_column(table.column_names.index(column), column, [zeros])
    pq.write_table(table, part)
    with pytest.raises(InputError, match=f"{part.name} is damaged"):
        irtfit.load_study("out")
    assert f"{part.name} is damaged" in refusal("study predictive-1 --out out")


def test_a_second_study_in_one_folder_is_refused_at_its_start(refusal):
    def start_another(done, total):
        assert "Another study is running in out" in refusal("study design.toml --seed 1 --out out")
        with pytest.raises(InputError, match="Another study is running"):
            irtfit.run_study("design.toml", seed=1, out="out")

    first = irtfit.run_study("design.toml", jobs=1, out="out", progress=start_another)
    assert_frame_equal(irtfit.run_study("design.toml", jobs=1, out="out").results, first.results)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@posix_only
@pytest.mark.skipif(count_workers(-1) < 2, reason="one core runs no worker processes")
@pytest.mark.parametrize(
    ("victim", "sent", "status"),
    [("study", "SIGKILL", -9), ("study", "SIGTERM", 143), ("worker", "SIGKILL", 2)],
)
def test_a_killed_study_leaves_no_workers_and_can_resume(victim, sent, status):
    arguments = ["study", "design.toml", "--replications=1000000", "--jobs=2", "--out=out"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as study:
        children = []
        try:
            wait_until(lambda: list(Path().glob("out/results/*.parquet")) or study.poll() is not None)
            children = psutil.Process(study.pid).children()
            workers = [child for child in children if "LokyProcess" in " ".join(child.cmdline())]
            assert len(workers) == 2
            (study if victim == "study" else workers[0]).send_signal(getattr(signal, sent))
            wait_until(lambda: not any(map(is_alive, children)))
            assert study.wait(60) == status
        finally:
            for process in [study, *filter(is_alive, children)]:
                process.kill()
        message = study.stderr.read()
    assert status < 0 or ("resume" in message and "Traceback" not in message)
    assert len(irtfit.run_study("design.toml", jobs=1, out="out").winners) == 3


@pytest.fixture
def cluster():
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **settings)
    yield cluster
    # Closing waits this long for a scheduler that has gone.
    with pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "0.5s"}):
        cluster.close()


def test_a_cluster_with_no_worker(cluster, monkeypatch, capsys):
    monkeypatch.setattr("irtfit.studies.cluster._SECONDS_WITHOUT_WORKERS", 0)
    assert run(f"study design.toml --scheduler {cluster.scheduler_address}") == 2
    assert re.search("no worker.*dask worker.*resume", capsys.readouterr().err)


def test_a_worker_with_another_version(cluster, monkeypatch):
    monkeypatch.setattr("irtfit.studies.cluster.__version__", "99.0")
    cluster.scale(1)
    with pytest.raises(InputError, match=f"has irtfit {irtfit.__version__}. Install irtfit 99.0"):
        irtfit.run_study("design.toml", scheduler=cluster.scheduler_address)


def test_a_lost_scheduler(cluster, monkeypatch):
    monkeypatch.setattr("irtfit.studies.cluster._SECONDS_TO_CONNECT", 2)
    cluster.scale(1)
    with pytest.raises(InputError, match=r"was lost.*resume from what is kept in out"):
        irtfit.run_study(
            "design.toml", 1000, out="out", scheduler=cluster.scheduler_address,
            progress=lambda *_: cluster.sync(cluster.scheduler.close),
        )  # fmt: skip
    assert len(irtfit.load_study("out").winners) >= 1


def test_output_is_utf8_under_a_windows_code_page(monkeypatch):
    pd.read_csv("exam.csv").set_axis(["Łukasz", "é", "😀", "d", "e"], axis=1).to_csv("names.csv", index=False)
    out, err = (io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2))
    monkeypatch.setattr("sys.stdout", out)
    monkeypatch.setattr("sys.stderr", err)
    assert (run("fit names.csv --json"), run("fit Łukasz.csv")) == (0, 2)
    items = json.loads(out.buffer.getvalue().decode("utf-8"))["items"]
    assert [row["item"] for row in items[:3]] == ["Łukasz", "é", "😀"]
    assert "Łukasz.csv" in err.buffer.getvalue().decode("utf-8")


def test_a_workbook_loses_nothing():
    moment = pd.Timestamp("2024-05-06 07:08:09")
    table = pd.DataFrame(
        {
            "id": [12345678901234567, 12345678901234568],
            "when": [pd.NaT, moment],
            "zoned": [moment.tz_localize("UTC"), pd.NaT],
            "text": ["x" * 32_767, "<r>a & b</r>"],
            "number": [np.inf, 0.5],
        }
    )
    irtfit.export(table, "a.xlsx")
    found = pd.read_excel("a.xlsx", engine="calamine", dtype=object, keep_default_na=False)
    assert found.to_numpy().tolist() == [
        ["12345678901234567", "", "2024-05-06 07:08:09+00:00", "x" * 32_767, "inf"],
        ["12345678901234568", moment, "", "<r>a & b</r>", 0.5],
    ]
    irtfit.export(table, "a.json")
    assert json.loads(Path("a.json").read_text())[0]["when"] is None


@pytest.mark.parametrize(
    ("table", "name", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": ["", "x" * 32_768]}), "a.xlsx", "Row 3, column 2 holds 32,768"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a.json", "two columns called a"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a.parquet", "two columns called a"),
        (pd.DataFrame({"a": [10**30]}), "a.parquet", "Parquet cannot hold"),
        (pd.DataFrame({"a": ["\udce9"]}, dtype=object), "a.csv", "not valid Unicode"),
        (pd.DataFrame(np.broadcast_to(np.nan, (10_000, 7000)), copy=False), "a.json", "limit for JSON"),
        (pd.DataFrame(np.broadcast_to(np.nan, (10_000, 7000)), copy=False), "a.xlsx", "too large"),
    ],
)
def test_a_table_that_a_format_cannot_hold_is_refused(table, name, message):
    before = contents()
    with pytest.raises(InputError, match=message):
        irtfit.export(table, name)
    assert contents() == before


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "json"])
def test_a_disk_that_fills_keeps_the_old_file(ending, refusal):
    resource = pytest.importorskip("resource")
    assert run(f"simulate --persons 5 --out a.{ending}") == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))  # Writes then fail as on a full disk.
    try:
        message = refusal(f"simulate --out a.{ending}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Cannot write a.{ending}: File too large" in message


@needs_full_device
@pytest.mark.parametrize("command", ["simulate", "check exam.csv", "study design.toml --show-design"])
def test_a_full_disk_behind_standard_output(command, monkeypatch, capsys):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", full)
        assert run(command) == 2
    assert "Cannot write to standard output: No space left" in capsys.readouterr().err


def test_a_sparse_table_is_written_a_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr("irtfit.exports._CELLS_AT_ONCE", 10_000)
    values = np.where(np.eye(5000, 200), 0.1, np.nan)
    table = pd.DataFrame(values, pd.Index([f'p"{n},' for n in range(5000)], name="id")).rename(columns=str)
    tracemalloc.start()
    irtfit.export(table, "a.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * values.nbytes  # pandas 2 copies the table twice. A cell as an object takes 32 bytes.
    assert_frame_equal(pd.read_csv("a.csv", index_col="id"), table)


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("items exam.csv --replicates", "100,000"),
        ("items exam.csv --groups", "1,000"),
        ("fit exam.csv --jobs", "1,024"),
        ("simulate --items", "200,000"),
        ("simulate --persons", "250,000,000"),
        ("study design.toml --replications", "10,000,000"),
        ("plan bank.csv --models rasch,2pl --replications", "10,000,000"),
        ("plan bank.csv --models rasch,2pl --persons", "250,000,000"),
    ],
)
def test_an_absurd_size_is_refused_by_the_command(command, limit, refusal):
    assert limit in refusal(f"{command} 1000000000")


def test_an_absurd_size_is_refused_by_the_library():
    fit = irtfit.fit("exam.csv")
    for option in ("replicates", "groups", "jobs"):
        with pytest.raises(InputError, match=f"{option} may be at most"):
            irtfit.item_fit(fit, **{option: 10**9})
    with pytest.raises(InputError, match="folds"):
        irtfit.compare("exam.csv", folds=10**9)
    assert irtfit.elpl_mp(fit, fit, patterns=10**12) < 0
    Path("design.toml").write_text(DESIGN + "[item_fit]\nreplicates = 1000000000")
    with pytest.raises(InputError, match=r"100000.*item_fit.replicates"):
        irtfit.run_study("design.toml")


def test_running_out_of_memory_is_a_short_message(refusal, monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr("irtfit.Model.simulate", exhaust)
    assert "Memory ran out" in refusal("simulate")
