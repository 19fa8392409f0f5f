"""Run both DAGs on an embedded Airflow, and show what they decided."""

import shlex
import sys
import time
from pathlib import Path
from textwrap import shorten
from typing import Any

import crawlsift
from crawlsift.airflow.config import LakeConfig
from crawlsift.cli.output import complain, plural, print_counts, say
from crawlsift.cli.summary import COUNTS, print_trimmed
from crawlsift.pipeline.ingest.stages import INGEST as INGEST_JOB
from demo.crawls import from_arguments, shown
from demo.embedded import EmbeddedAirflow, Ran

# The drops nearest the threshold, those across crawls first, are the most telling.
_DROPS = """
    SELECT crawl, id, coalesce(url, id) AS page, jaccard, kept_crawl,
           coalesce(kept_url, kept_id) AS kept_page
    FROM decisions WHERE kept_crawl IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY kept_page ORDER BY jaccard, crawl, file, row) = 1
    ORDER BY status = 'exact', crawl = kept_crawl, jaccard, crawl, file, row LIMIT 3"""
_BOILERPLATE = """
    SELECT line, sum(pages)::BIGINT AS pages, count(*) OVER () AS lines FROM boilerplate
    GROUP BY line ORDER BY length(line) < 20, 2 DESC, line LIMIT 3"""
_LONGEST_CUT = """
    SELECT cuts.crawl, coalesce(cuts.url, cuts.id) AS page, "end" - start AS characters,
           substr(text, start + 1, 200) AS text, cuts.kept_crawl,
           coalesce(cuts.kept_url, cuts.kept_id) AS kept_page
    FROM (FROM cuts ORDER BY "end" - start DESC, crawl, file, row LIMIT 1) AS cuts
    JOIN documents USING (crawl, file, row)"""


def main() -> int:
    demo = from_arguments(__doc__)
    say(f"Starting Airflow on SQLite, for the crawls in {shown(demo.landing)}")
    with EmbeddedAirflow(demo.folder / "airflow") as airflow:
        config, env = demo.prepare(demo.folder)
        runs = _run_dags(airflow, env)
    _show_results(config, demo.folder / "report.html")
    failed = [run for run in runs if run.state != "success"]
    for run in failed:
        # check_crawls sums up the errors of single crawls.
        for task, error in run.errors.items():
            if task not in {stage.name for stage in INGEST_JOB.stages}:
                for line in error.splitlines():
                    complain("Error", line)
        say(f"Airflow's log is in {shown(airflow.log)}")
    return 1 if failed else 0


def _run_dags(airflow: EmbeddedAirflow, env: dict[str, str]) -> list[Ran]:
    """Stands in for the scheduler, which starts the dedup DAG at each event of its Asset."""
    airflow.wait()
    runs: list[Ran] = []
    while not runs or "crawlsift_pending" in runs[-1].events:
        dag_id, started = "crawlsift_dedup" if runs else "crawlsift_ingest", time.perf_counter()
        runs.append(airflow.run(dag_id, env))
        done = [task.name for task in runs[-1].tasks if task.state == "success"]
        say(
            f"  {dag_id:<17} {runs[-1].state}: {plural(len(done), 'task')} "
            f"in {time.perf_counter() - started:.0f} s; {runs[-1].tasks[0].label or 'see the log'}"
        )
    return runs


def _show_boilerplate_and_cuts(lake: str, crawls: list[dict[str, Any]]) -> None:
    if lines := crawlsift.sql(lake, _BOILERPLATE):
        say("")
        say(f"Boilerplate, which is not compared: {plural(lines[0]['lines'], 'line')}, such as")
        for row in lines:
            say(f"  {row['pages']:>6,} pages  {shorten(row['line'], 80)}")
    for cut in crawlsift.sql(lake, _LONGEST_CUT):
        say("")
        print_trimmed(crawls)
        say(f"  {plural(cut['characters'], 'character')} of  {cut['crawl']}  {cut['page']}")
        say(f"    {shorten(cut['text'], 90)}")
        if cut["kept_crawl"] is not None:
            say(f"  stay in  {cut['kept_crawl']}  {cut['kept_page']}")


def _show_results(config: LakeConfig, report: Path) -> None:
    lake = config.lake
    crawls = crawlsift.status(lake)["crawls"]
    if not crawls:
        return
    say("")
    print_counts(crawls, COUNTS)
    drops = crawlsift.sql(lake, _DROPS)
    say("")
    say("Each drop has a witness that is kept:" if drops else "No document is a duplicate.")
    for drop in drops:
        say(f"  dropped  {drop['crawl']}  {drop['page']}")
        say(
            f"      for  {drop['kept_crawl']}  {drop['kept_page']}  (Jaccard {drop['jaccard']:.3f})"
        )
    _show_boilerplate_and_cuts(lake, crawls)
    crawlsift.report(lake, report)
    say("")
    if config.export_to:
        say(f"The clean corpus is in {shown(config.export_to)}")
    say(f"A report is in {shown(report)}")
    say("")
    say("Try next:")
    program, here = shown(Path(sys.executable).with_name("crawlsift")), shown(lake)
    commands = [
        *(["explain", here, drop["crawl"], drop["id"]] for drop in drops[:1]),
        ["overlap", here],
        ["sql", here, "SELECT status, count(*) AS documents FROM decisions GROUP BY ALL"],
    ]
    for command in commands:
        say(f"  {shlex.join([program, *command])}")
    say("  make ui                    # the same DAGs with a scheduler and Airflow's web UI")
    say("  make demo CRAWLS=folder    # your own crawls, one subfolder each")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (crawlsift.CrawlsiftError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
