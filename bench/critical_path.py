"""How long `dedupe` of ten times the corpus would take with unlimited workers.

Each crawl is decided in 32 partitions. One worker runs the tasks in turn, so that none slows
another. Exits with 1 if the critical path is over 8% of all the tasks' time.
"""

import sys
from unittest import mock

import crawlsift
from bench import product
from bench.measure import print_table, warm
from bench.run import default_corpus
from bench.tenfold import tenfold_of
from bench.workspace import argument_parser, scratch
from crawlsift.runner.workers import Workers

PARTITIONS, MOST_SHARE = 32, 0.08


def main() -> int:
    argument_parser(__doc__).parse_args()
    product.compile_kernels()
    warm(corpus := tenfold_of(default_corpus()))
    with (
        scratch() as out,
        mock.patch.object(Workers, "parallel_tasks", lambda *_: PARTITIONS),
    ):
        options = {"preset": product.PRESET, "executor": "processes", "workers": 1}
        tasks = crawlsift.dedupe(product.crawls_in(corpus), output=out, **options)["tasks"]
    share = tasks["critical_path"] / tasks["seconds"]
    print_table(["On the critical path", "Seconds"], list(tasks["on_critical_path"].items())[:10])
    print(
        f"{tasks['count']:,} tasks took {tasks['seconds']:.1f} s, of which {share:.1%} are on it."
    )
    return 0 if share <= MOST_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
