-- The views of this crawlsift lake, for any DuckDB. Runs rewrite this file; do not edit it.
-- From the lake's folder:  duckdb -init views.sql
-- From anywhere else:      SET VARIABLE crawlsift_lake = '/path/to/lake';  then read this file.
-- Manifest 4.

CREATE OR REPLACE TEMP MACRO _lake_files(paths) AS list_transform(paths, lambda path: CASE WHEN contains(coalesce(getvariable('crawlsift_lake'), '.'), '\') AND NOT regexp_matches(coalesce(getvariable('crawlsift_lake'), '.'), '^([A-Za-z]:|\.*\\)') THEN coalesce(getvariable('crawlsift_lake'), '.') ELSE regexp_replace(coalesce(getvariable('crawlsift_lake'), '.'), '[*?\[]', '[\0]', 'g') END || '/' || path);

CREATE OR REPLACE TEMP VIEW crawls AS
FROM (VALUES ('january', 2::BIGINT, 2::BIGINT, 0::BIGINT, 0::BIGINT, 0::BIGINT, 0::BIGINT, 704::BIGINT, 704::BIGINT, 0::BIGINT, 0::BIGINT, 0::BIGINT, 0::BIGINT), ('march', 3::BIGINT, 0::BIGINT, 1::BIGINT, 1::BIGINT, 1::BIGINT, 0::BIGINT, 1390::BIGINT, 0::BIGINT, 689::BIGINT, 701::BIGINT, 0::BIGINT, 0::BIGINT)) AS crawls(crawl, documents, kept, exact, near, empty, rejected, bytes, kept_bytes, exact_bytes, near_bytes, empty_bytes, rejected_bytes);
COMMENT ON VIEW crawls IS 'One row for each crawl, with its counts.';
COMMENT ON COLUMN crawls."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN crawls."documents" IS 'Its input rows: the sum of the five counts that follow.';
COMMENT ON COLUMN crawls."kept" IS 'Documents that were kept.';
COMMENT ON COLUMN crawls."exact" IS 'Dropped as the same bytes of text as a kept document.';
COMMENT ON COLUMN crawls."near" IS 'Dropped as similar to a kept document.';
COMMENT ON COLUMN crawls."empty" IS 'Rows whose text is blank or null.';
COMMENT ON COLUMN crawls."rejected" IS 'Rows that could not be used.';
COMMENT ON COLUMN crawls."bytes" IS 'Of all its text, in UTF-8: the sum of the five that follow.';
COMMENT ON COLUMN crawls."kept_bytes" IS 'Of the text of its kept rows.';
COMMENT ON COLUMN crawls."exact_bytes" IS 'Of the text of its exact rows.';
COMMENT ON COLUMN crawls."near_bytes" IS 'Of the text of its near rows.';
COMMENT ON COLUMN crawls."empty_bytes" IS 'Of the text of its empty rows.';
COMMENT ON COLUMN crawls."rejected_bytes" IS 'Of the text of its rejected rows.';

CREATE OR REPLACE TEMP VIEW decisions AS
SELECT crawl, file, row, id, url, host, status, kept_crawl, kept_file, kept_row, kept_id, kept_url, jaccard, verified, measure, score, bytes,
    if(status = 'kept', crawl || '/' || file || '#' || row, kept_crawl || '/' || kept_file || '#' || kept_row) AS cluster
FROM read_parquet(_lake_files(['data/decisions/737b1e44f4efc3fc86979adfb8bede39.parquet', 'data/decisions/d2dfce1291d82a027b1d1ccb0bad15b2.parquet']), hive_partitioning = false);
COMMENT ON VIEW decisions IS 'The decision of every input row, and the witness of every drop.';
COMMENT ON COLUMN decisions."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN decisions."file" IS 'The source file''s path within the crawl.';
COMMENT ON COLUMN decisions."row" IS 'The row within that file, from 0.';
COMMENT ON COLUMN decisions."id" IS 'The source''s own id, which may repeat; file#row where it has none.';
COMMENT ON COLUMN decisions."url" IS 'The URL, as given.';
COMMENT ON COLUMN decisions."host" IS 'The URL''s host, lower-cased and without its port.';
COMMENT ON COLUMN decisions."status" IS 'kept, exact, near, empty or rejected.';
COMMENT ON COLUMN decisions."kept_crawl" IS 'For a drop, the crawl of its witness, which is a kept document.';
COMMENT ON COLUMN decisions."kept_file" IS 'The witness''s file.';
COMMENT ON COLUMN decisions."kept_row" IS 'The witness''s row.';
COMMENT ON COLUMN decisions."kept_id" IS 'The witness''s id.';
COMMENT ON COLUMN decisions."kept_url" IS 'The witness''s URL.';
COMMENT ON COLUMN decisions."jaccard" IS 'The Jaccard similarity of a drop to its witness.';
COMMENT ON COLUMN decisions."verified" IS 'Whether jaccard is exact rather than estimated.';
COMMENT ON COLUMN decisions."measure" IS 'For a drop, the measure that reached its threshold. A copy has jaccard.';
COMMENT ON COLUMN decisions."score" IS 'What that measure gives for the drop and its witness.';
COMMENT ON COLUMN decisions."bytes" IS 'The size of its text in UTF-8; 0 where it has none.';
COMMENT ON COLUMN decisions."cluster" IS 'crawl/file#row of a kept document, in its row and in those of its drops.';

CREATE OR REPLACE TEMP VIEW documents AS
SELECT 'january' AS crawl, ['january.csv'][file_index::BIGINT + 1] AS file, file_row_number AS row, coalesce(id, file || '#' || row) AS id, url, text, "score"
FROM read_parquet(_lake_files(['data/documents/cd5e273e0a0f971b8a701746de037433.parquet']), hive_partitioning = false)
UNION ALL BY NAME
SELECT 'march' AS crawl, ['march.csv'][file_index::BIGINT + 1] AS file, file_row_number AS row, coalesce(id, file || '#' || row) AS id, url, text, "score"
FROM read_parquet(_lake_files(['data/documents/16982ec4643019dbaa14a017001c59c1.parquet']), hive_partitioning = false);
COMMENT ON VIEW documents IS 'Every input row, with the source''s other columns.';
COMMENT ON COLUMN documents."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN documents."file" IS 'The source file''s path within the crawl.';
COMMENT ON COLUMN documents."row" IS 'The row within that file, from 0.';
COMMENT ON COLUMN documents."id" IS 'The source''s own id, which may repeat; file#row where it has none.';
COMMENT ON COLUMN documents."url" IS 'The URL, as given.';
COMMENT ON COLUMN documents."text" IS 'The text, as given.';

CREATE OR REPLACE TEMP VIEW kept AS
FROM documents SEMI JOIN (FROM decisions WHERE status = 'kept') USING (crawl, file, row);
COMMENT ON VIEW kept IS 'The documents that were kept, with the source''s other columns.';
COMMENT ON COLUMN kept."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN kept."file" IS 'The source file''s path within the crawl.';
COMMENT ON COLUMN kept."row" IS 'The row within that file, from 0.';
COMMENT ON COLUMN kept."id" IS 'The source''s own id, which may repeat; file#row where it has none.';
COMMENT ON COLUMN kept."url" IS 'The URL, as given.';
COMMENT ON COLUMN kept."text" IS 'The text, as given.';

CREATE OR REPLACE TEMP VIEW trimmed AS
FROM kept;
COMMENT ON VIEW trimmed IS 'The documents that were kept, with the cuts made.';
COMMENT ON COLUMN trimmed."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN trimmed."file" IS 'The source file''s path within the crawl.';
COMMENT ON COLUMN trimmed."row" IS 'The row within that file, from 0.';
COMMENT ON COLUMN trimmed."id" IS 'The source''s own id, which may repeat; file#row where it has none.';
COMMENT ON COLUMN trimmed."url" IS 'The URL, as given.';
COMMENT ON COLUMN trimmed."text" IS 'What the cuts leave of the text, which may be blank.';

CREATE OR REPLACE TEMP VIEW cuts AS
SELECT NULL::VARCHAR AS crawl, NULL::VARCHAR AS file, NULL::BIGINT AS row, NULL::VARCHAR AS id, NULL::VARCHAR AS url, NULL::BIGINT AS start, NULL::BIGINT AS end, NULL::VARCHAR AS kept_crawl, NULL::VARCHAR AS kept_file, NULL::BIGINT AS kept_row, NULL::VARCHAR AS kept_id, NULL::VARCHAR AS kept_url WHERE false;
COMMENT ON VIEW cuts IS 'What the setting trim cuts from kept documents, and where each repeat stays.';
COMMENT ON COLUMN cuts."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN cuts."file" IS 'The source file''s path within the crawl.';
COMMENT ON COLUMN cuts."row" IS 'The row within that file, from 0.';
COMMENT ON COLUMN cuts."id" IS 'The source''s own id, which may repeat; file#row where it has none.';
COMMENT ON COLUMN cuts."url" IS 'The URL, as given.';
COMMENT ON COLUMN cuts."start" IS 'The first character of its text that is cut, from 0.';
COMMENT ON COLUMN cuts."end" IS 'The character after the last that is cut.';
COMMENT ON COLUMN cuts."kept_crawl" IS 'The crawl of the kept document in which a repeat stays, uncut.';
COMMENT ON COLUMN cuts."kept_file" IS 'That document''s file.';
COMMENT ON COLUMN cuts."kept_row" IS 'That document''s row.';
COMMENT ON COLUMN cuts."kept_id" IS 'That document''s id.';
COMMENT ON COLUMN cuts."kept_url" IS 'That document''s URL.';

CREATE OR REPLACE TEMP VIEW clusters AS
SELECT crawl, file, row, id, url, host, 1 + coalesce(dropped, 0) AS copies,
    least(crawl, first_dropped) AS first_seen, greatest(crawl, last_dropped) AS last_seen
FROM (FROM decisions WHERE status = 'kept') LEFT JOIN (
    SELECT kept_crawl AS crawl, kept_file AS file, kept_row AS row,
        count(*) AS dropped,
        min(decisions.crawl) AS first_dropped, max(decisions.crawl) AS last_dropped
    FROM decisions WHERE status IN ('exact', 'near') GROUP BY kept_crawl, kept_file, kept_row
) USING (crawl, file, row);
COMMENT ON VIEW clusters IS 'One row for each kept document, with the documents dropped for it.';
COMMENT ON COLUMN clusters."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN clusters."file" IS 'The source file''s path within the crawl.';
COMMENT ON COLUMN clusters."row" IS 'The row within that file, from 0.';
COMMENT ON COLUMN clusters."id" IS 'The source''s own id, which may repeat; file#row where it has none.';
COMMENT ON COLUMN clusters."url" IS 'The URL, as given.';
COMMENT ON COLUMN clusters."host" IS 'The URL''s host, lower-cased and without its port.';
COMMENT ON COLUMN clusters."copies" IS 'The document itself and all that were dropped for it.';
COMMENT ON COLUMN clusters."first_seen" IS 'The first crawl, by name, that holds one of them.';
COMMENT ON COLUMN clusters."last_seen" IS 'The last crawl, by name, that holds one of them.';

CREATE OR REPLACE TEMP VIEW losses AS
SELECT crawl, kept_crawl, count(*) AS documents, sum(bytes)::BIGINT AS bytes
FROM decisions WHERE status IN ('exact', 'near') GROUP BY crawl, kept_crawl;
COMMENT ON VIEW losses IS 'What each crawl lost to each: its drops, by the crawl of their witnesses.';
COMMENT ON COLUMN losses."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN losses."kept_crawl" IS 'The crawl of the witnesses, which may be the same.';
COMMENT ON COLUMN losses."documents" IS 'The documents that were dropped.';
COMMENT ON COLUMN losses."bytes" IS 'Of their text.';

CREATE OR REPLACE TEMP VIEW rejected AS
SELECT crawl, file, row, id, url, reason
FROM read_parquet(_lake_files(['data/decisions/737b1e44f4efc3fc86979adfb8bede39.parquet', 'data/decisions/d2dfce1291d82a027b1d1ccb0bad15b2.parquet']), hive_partitioning = false) WHERE status = 'rejected';
COMMENT ON VIEW rejected IS 'The rows that could not be used.';
COMMENT ON COLUMN rejected."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN rejected."file" IS 'The source file''s path within the crawl.';
COMMENT ON COLUMN rejected."row" IS 'The row within that file, from 0.';
COMMENT ON COLUMN rejected."id" IS 'The source''s own id, which may repeat; file#row where it has none.';
COMMENT ON COLUMN rejected."url" IS 'The URL, as given.';
COMMENT ON COLUMN rejected."reason" IS 'Why the row could not be used.';

CREATE OR REPLACE TEMP VIEW signatures AS
SELECT crawl, file, row, id, signature FROM (
SELECT 'january' AS crawl, ['january.csv'][file_index::BIGINT + 1] AS file, file_row_number AS row, signature::UINTEGER[] AS signature
FROM read_parquet(_lake_files(['data/signatures/de8775efb4f6d1fc2cd3ca46d82a3beb.parquet']), hive_partitioning = false) WHERE shingles > 0
UNION ALL
SELECT 'march' AS crawl, ['march.csv'][file_index::BIGINT + 1] AS file, file_row_number AS row, signature::UINTEGER[] AS signature
FROM read_parquet(_lake_files(['data/signatures/2250a855005c55bc683ad39f6dddf734.parquet']), hive_partitioning = false) WHERE shingles > 0
) JOIN decisions USING (crawl, file, row);
COMMENT ON VIEW signatures IS 'The MinHash signature of each document that has text.';
COMMENT ON COLUMN signatures."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN signatures."file" IS 'The source file''s path within the crawl.';
COMMENT ON COLUMN signatures."row" IS 'The row within that file, from 0.';
COMMENT ON COLUMN signatures."id" IS 'The source''s own id, which may repeat; file#row where it has none.';
COMMENT ON COLUMN signatures."signature" IS 'One minimum for each of num_hashes.';

CREATE OR REPLACE TEMP VIEW boilerplate AS
SELECT 'january' AS crawl, line, pages FROM read_parquet(_lake_files(['data/boilerplate/29089f76a3d996700a372084fe8484a2.parquet']), hive_partitioning = false)
UNION ALL
SELECT 'march' AS crawl, line, pages FROM read_parquet(_lake_files(['data/boilerplate/29089f76a3d996700a372084fe8484a2.parquet']), hive_partitioning = false);
COMMENT ON VIEW boilerplate IS 'The lines of each crawl''s templates. It has rows only if a setting calls for finding them.';
COMMENT ON COLUMN boilerplate."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN boilerplate."line" IS 'The line, without the blanks around it.';
COMMENT ON COLUMN boilerplate."pages" IS 'The crawl''s pages that hold it.';

CREATE OR REPLACE TEMP VIEW overlap AS
FROM read_parquet(_lake_files(['data/summaries/c14b3e640ea9ae508d848c3abdec0541.parquet']), hive_partitioning = false) ORDER BY key, crawl_a, crawl_b;
COMMENT ON VIEW overlap IS 'What each pair of crawls shares, in both orders, from sketches.';
COMMENT ON COLUMN overlap."key" IS 'What is counted: text, url, host or cluster.';
COMMENT ON COLUMN overlap."crawl_a" IS 'One crawl.';
COMMENT ON COLUMN overlap."crawl_b" IS 'Another.';
COMMENT ON COLUMN overlap."size_a" IS 'The distinct keys in crawl_a, exactly.';
COMMENT ON COLUMN overlap."size_b" IS 'The distinct keys in crawl_b, exactly.';
COMMENT ON COLUMN overlap."union_size" IS 'The keys in either.';
COMMENT ON COLUMN overlap."union_low" IS 'The lower end of the 95% interval of union_size.';
COMMENT ON COLUMN overlap."union_high" IS 'The upper end of the 95% interval of union_size.';
COMMENT ON COLUMN overlap."intersection_size" IS 'The keys in both.';
COMMENT ON COLUMN overlap."low" IS 'The lower end of the 95% interval of intersection_size.';
COMMENT ON COLUMN overlap."high" IS 'The upper end of the 95% interval of intersection_size.';
COMMENT ON COLUMN overlap."jaccard" IS 'intersection_size over union_size.';

CREATE OR REPLACE TEMP VIEW novelty AS
FROM read_parquet(_lake_files(['data/summaries/1dc4f856c3b13ea886cc46c409c79e5a.parquet']), hive_partitioning = false) ORDER BY key, crawl;
COMMENT ON VIEW novelty IS 'What each crawl adds to all those before it by name, from sketches.';
COMMENT ON COLUMN novelty."key" IS 'What is counted: text, url, host or cluster.';
COMMENT ON COLUMN novelty."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN novelty."size" IS 'Its distinct keys, exactly.';
COMMENT ON COLUMN novelty."new_size" IS 'Those in no earlier crawl that has this key.';
COMMENT ON COLUMN novelty."low" IS 'The lower end of the 95% interval of new_size.';
COMMENT ON COLUMN novelty."high" IS 'The upper end of the 95% interval of new_size.';
COMMENT ON COLUMN novelty."running_union" IS 'The keys in this crawl or an earlier one.';
COMMENT ON COLUMN novelty."running_low" IS 'The lower end of the 95% interval of running_union.';
COMMENT ON COLUMN novelty."running_high" IS 'The upper end of the 95% interval of running_union.';

CREATE OR REPLACE TEMP VIEW sketches AS
SELECT 'text' AS key, ['january', 'march'][file_index::BIGINT + 1] AS crawl, count AS distinct_keys, bottom_k
FROM read_parquet(_lake_files(['data/sketches/312f32d716d9f4f8dab233c615639762.parquet', 'data/sketches/9a04acb7994a7f122e2c2f1f21f2ce7c.parquet']), hive_partitioning = false)
UNION ALL
SELECT 'cluster' AS key, ['january', 'march'][file_index::BIGINT + 1] AS crawl, count AS distinct_keys, bottom_k
FROM read_parquet(_lake_files(['data/sketches/90e45281319428c790396aac9884dd3e.parquet', 'data/sketches/432d08d990cde878d58afcded9ae7080.parquet']), hive_partitioning = false);
COMMENT ON VIEW sketches IS 'The sample of each crawl''s keys that the macros read.';
COMMENT ON COLUMN sketches."key" IS 'What is counted: text, url, host or cluster.';
COMMENT ON COLUMN sketches."crawl" IS 'The crawl''s name.';
COMMENT ON COLUMN sketches."distinct_keys" IS 'Its distinct keys, exactly.';
COMMENT ON COLUMN sketches."bottom_k" IS 'Their sketch_size smallest hashes, ascending.';

CREATE OR REPLACE TEMP VIEW runs AS
FROM read_parquet(_lake_files(['data/runs/9c2313a0c61a0690800632d30b9ec10e.parquet']), hive_partitioning = false);
COMMENT ON VIEW runs IS 'One row for each run that published a new state, with all that changed since the one before.';
COMMENT ON COLUMN runs."run" IS 'Its number, from 1.';
COMMENT ON COLUMN runs."started" IS 'In UTC.';
COMMENT ON COLUMN runs."finished" IS 'In UTC, as it published.';
COMMENT ON COLUMN runs."executor" IS 'As given to --executor, or airflow.';
COMMENT ON COLUMN runs."airflow_run" IS 'The id of the dedup DAG''s run, if it was one.';
COMMENT ON COLUMN runs."signed" IS 'The crawls that are new, changed or signed again.';
COMMENT ON COLUMN runs."decided" IS 'The crawls that have new decisions, or old ones carried over.';
COMMENT ON COLUMN runs."trimmed" IS 'Likewise for cuts.';
COMMENT ON COLUMN runs."removed" IS 'The crawls that readers no longer see.';
COMMENT ON COLUMN runs."failed" IS 'The crawls that were left out or refused at the time.';
COMMENT ON COLUMN runs."documents" IS 'The lake''s rows afterwards.';
COMMENT ON COLUMN runs."kept" IS 'Those of them that are kept.';
COMMENT ON COLUMN runs."version" IS 'Of crawlsift.';

-- Sizes of sets of crawls, from the bottom-k lists alone. Under the smallest of the lists' limits
-- every list is whole, so what is counted there is a uniform sample.
CREATE OR REPLACE TEMP MACRO _sampled_size(wanted, in_all, unwanted, by_key) AS TABLE
WITH given AS (
    -- With no table in sight, a column in the caller's arguments cannot be taken for one of ours.
    SELECT wanted::VARCHAR[] AS wanted_names, unwanted::VARCHAR[] AS unwanted_names, by_key AS of_key
), named AS (
    SELECT DISTINCT unnest(list_concat(wanted_names, unwanted_names)) AS crawl FROM given
), chosen AS MATERIALIZED (
    SELECT
        list_contains(wanted_names, named.crawl) AS is_wanted,
        list_contains(unwanted_names, named.crawl) AS is_unwanted,
        s.bottom_k,
        CASE WHEN s.distinct_keys > len(s.bottom_k) THEN s.bottom_k[-1] END AS own_limit,
        CASE
            WHEN of_key NOT IN ('text', 'url', 'host', 'cluster')
                THEN error(concat('The keys are text, url, host and cluster, not ', of_key))
            WHEN known.crawl IS NULL THEN error(concat(
                'No crawl is called ', named.crawl, '. The crawls are: ',
                (SELECT string_agg(crawl, ', ' ORDER BY crawl) FROM crawls)
            ))
            WHEN s.crawl IS NULL
                THEN error(concat('The key ', of_key, ' is missing from ', named.crawl))
            ELSE s.distinct_keys
        END AS keys
    FROM named
    CROSS JOIN given
    LEFT JOIN crawls AS known ON known.crawl = named.crawl
    LEFT JOIN sketches AS s ON s.crawl = named.crawl AND s.key = of_key
), sizes AS (
    SELECT
        min(own_limit) AS hash_limit,
        sum(keys) AS all_keys,
        count(*) FILTER (is_wanted) AS wanted_crawls,
        coalesce(CASE
            WHEN in_all AND wanted_crawls > 1 THEN 0
            ELSE max(keys) FILTER (is_wanted) - coalesce(sum(keys) FILTER (is_unwanted), 0)
        END, 0) AS at_least,
        coalesce(CASE
            WHEN in_all THEN min(keys) FILTER (is_wanted) ELSE sum(keys) FILTER (is_wanted)
        END, 0) AS at_most
    FROM chosen
), sampled AS (
    SELECT count(*) AS holders, bool_or(is_unwanted) AS is_unwanted
    FROM (SELECT is_unwanted, unnest(bottom_k) AS hash FROM chosen), sizes
    WHERE hash_limit IS NULL OR hash < hash_limit
    GROUP BY hash
), counted AS (
    SELECT
        count(*) FILTER (NOT is_unwanted AND (holders = wanted_crawls OR NOT in_all)) AS found,
        coalesce(sum(holders), 0) AS all_sampled
    FROM sampled, sizes
), scaled AS (
    -- A binomial score interval, never narrower than three sampled keys.
    SELECT
        greatest(at_least, found) AS least_size,
        at_most,
        coalesce((hash_limit::DOUBLE + 1) / pow(2, 64), 1) AS rate,
        1 - all_sampled / greatest(all_keys, 1) AS unsampled,
        1.96 * sqrt(unsampled * (found + 0.96 * unsampled)) AS reach,
        least(greatest(found / rate, least_size), at_most) AS middle,
        greatest(middle - greatest(reach - 1.92 * unsampled, 3 * unsampled) / rate, least_size) AS bottom,
        least(middle + (reach + 1.92 * unsampled) / rate, at_most) AS top,
        -- The sample says nothing, and either end would pass for a finding.
        found = 0 AND bottom = least_size AND top = at_most AS blind
    FROM counted, sizes
)
SELECT
    round(CASE WHEN blind THEN (bottom + top) / 2 ELSE middle END)::BIGINT AS estimate,
    floor(bottom)::BIGINT AS low,
    ceil(top)::BIGINT AS high
FROM scaled;

CREATE OR REPLACE TEMP MACRO union_size(crawls, key := 'text') AS TABLE
FROM _sampled_size(crawls, false, [], key);
COMMENT ON MACRO TABLE union_size IS 'The keys in any of these crawls: estimate, low, high.';

CREATE OR REPLACE TEMP MACRO intersection_size(crawls, key := 'text') AS TABLE
FROM _sampled_size(crawls, true, [], key);
COMMENT ON MACRO TABLE intersection_size IS 'The keys in all of these crawls: estimate, low, high.';

CREATE OR REPLACE TEMP MACRO difference_size(crawls, others, key := 'text') AS TABLE
FROM _sampled_size(crawls, false, others, key);
COMMENT ON MACRO TABLE difference_size IS
    'The keys in any of these crawls and in none of the others: estimate, low, high.';

CREATE OR REPLACE TEMP MACRO signature_jaccard(a, b) AS
list_avg(list_transform(list_zip(a, b), lambda minima: (minima[1] = minima[2])::INTEGER));
COMMENT ON MACRO signature_jaccard IS 'The similarity that two signatures estimate.';

-- Each of these t-norms and its dual add up to x + y, so the union follows from the intersection.
CREATE OR REPLACE TEMP MACRO _t_norm(x, y, name) AS CASE lower(name)
    WHEN 'minimum' THEN least(x, y)
    WHEN 'product' THEN x * y
    ELSE greatest(x + y - 1, 0)
END;

CREATE OR REPLACE TEMP MACRO _fuzzy_size(terms, name) AS CASE
    WHEN coalesce(lower(name), '') NOT IN ('minimum', 'product', 'lukasiewicz', 'łukasiewicz')
        THEN error(concat('The t-norms are minimum, product and lukasiewicz, not ', name))
    WHEN list_min(map_values(terms)::DOUBLE[]) < 0
        OR NOT isfinite(list_max(map_values(terms)::DOUBLE[]))
        OR lower(name) <> 'minimum' AND list_max(map_values(terms)::DOUBLE[]) > 1
        THEN error('A weight is from 0 to 1, or with the t-norm minimum any finite number from 0')
    WHEN terms IS NOT NULL THEN coalesce(list_sum(map_values(terms)::DOUBLE[]), 0)
END;

CREATE OR REPLACE TEMP MACRO _fuzzy_shared(a, b, name) AS coalesce(list_sum(list_transform(
    map_entries(a),
    lambda _term: _t_norm(
        coalesce(_term.value::DOUBLE, 0), coalesce(map_extract_value(b, _term.key)::DOUBLE, 0), name
    )
)), 0);

CREATE OR REPLACE TEMP MACRO fuzzy_jaccard(a, b, t_norm := 'minimum') AS list_transform(
    [[_fuzzy_shared(a, b, t_norm), _fuzzy_size(a, t_norm) + _fuzzy_size(b, t_norm)]],
    lambda _sums: CASE WHEN _sums[2] = 0 THEN 0 ELSE _sums[1] / (_sums[2] - _sums[1]) END
)[1];
COMMENT ON MACRO fuzzy_jaccard IS
    'The Jaccard similarity of two maps of term to weight. t_norm: minimum, product or lukasiewicz.';
-- Checksum: 23546a1788246848f413ddfcc5e49aa0
