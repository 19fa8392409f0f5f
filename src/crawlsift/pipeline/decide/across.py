"""Under scope = across, a witness has at most one drop in each crawl."""

import numpy as np

from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.pipeline.decide.partition import DROPS
from crawlsift.runner.shuffle import Records
from crawlsift.runner.sorting import begins_group


def best_claims(deciding: Deciding, own: Records, visits: list[str]) -> Records:
    """Those of some drops that have the highest score of their witness's. The first wins a tie."""
    rivals = [own]
    for task in deciding.tasks:
        drops = DROPS.read(deciding.work, task, visits)
        rivals.append(drops[np.isin(drops["witness"], own["witness"])])
    claims = np.concatenate(rivals)
    claims = claims[np.lexsort((claims["doc_id"], -claims["score"], claims["witness"]))]
    return own[np.isin(own["doc_id"], claims["doc_id"][begins_group(claims["witness"])])]
