"""Every view. One may read those before it."""

from crawlsift.lake.views import decisions, documents, overlaps, runs, trims

VIEWS = {
    view.name: view
    for view in (
        decisions.CRAWLS,
        decisions.DECISIONS,
        documents.DOCUMENTS,
        documents.KEPT,
        trims.TRIMMED,
        trims.CUTS,
        decisions.CLUSTERS,
        decisions.LOSSES,
        decisions.REJECTED,
        documents.SIGNATURES,
        documents.BOILERPLATE,
        overlaps.OVERLAP,
        overlaps.NOVELTY,
        overlaps.SKETCHES,
        runs.RUNS,
    )
}
