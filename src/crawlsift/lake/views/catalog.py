"""Every view. One may read those before it."""

from crawlsift.lake.views import documents, fates, overlaps, trims

VIEWS = {
    view.name: view
    for view in (
        fates.CRAWLS,
        fates.DECISIONS,
        documents.DOCUMENTS,
        documents.KEPT,
        trims.TRIMMED,
        trims.CUTS,
        fates.CLUSTERS,
        fates.LOSSES,
        fates.REJECTED,
        documents.SIGNATURES,
        documents.BOILERPLATE,
        overlaps.OVERLAP,
        overlaps.NOVELTY,
        overlaps.SKETCHES,
    )
}
