-- Sizes of sets of crawls, from the bottom-k lists alone. Under the smallest of the lists' limits
-- every list is whole, so what is counted there is a uniform sample.
CREATE OR REPLACE MACRO _sampled_size(wanted, in_all, unwanted, by_key) AS TABLE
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

CREATE OR REPLACE MACRO union_size(crawls, key := 'text') AS TABLE
FROM _sampled_size(crawls, false, [], key);
COMMENT ON MACRO TABLE union_size IS 'The keys in any of these crawls: estimate, low, high.';

CREATE OR REPLACE MACRO intersection_size(crawls, key := 'text') AS TABLE
FROM _sampled_size(crawls, true, [], key);
COMMENT ON MACRO TABLE intersection_size IS 'The keys in all of these crawls: estimate, low, high.';

CREATE OR REPLACE MACRO difference_size(crawls, others, key := 'text') AS TABLE
FROM _sampled_size(crawls, false, others, key);
COMMENT ON MACRO TABLE difference_size IS
    'The keys in any of these crawls and in none of the others: estimate, low, high.';

CREATE OR REPLACE MACRO signature_jaccard(a, b) AS
list_avg(list_transform(list_zip(a, b), lambda minima: (minima[1] = minima[2])::INTEGER));
COMMENT ON MACRO signature_jaccard IS 'The similarity that two signatures estimate.';

-- Each of these t-norms and its dual add up to x + y, so the union follows from the intersection.
CREATE OR REPLACE MACRO _t_norm(x, y, name) AS CASE lower(name)
    WHEN 'minimum' THEN least(x, y)
    WHEN 'product' THEN x * y
    ELSE greatest(x + y - 1, 0)
END;

CREATE OR REPLACE MACRO _fuzzy_size(terms, name) AS CASE
    WHEN coalesce(lower(name), '') NOT IN ('minimum', 'product', 'lukasiewicz', 'łukasiewicz')
        THEN error(concat('The t-norms are minimum, product and lukasiewicz, not ', name))
    WHEN list_min(map_values(terms)::DOUBLE[]) < 0
        OR NOT isfinite(list_max(map_values(terms)::DOUBLE[]))
        OR lower(name) <> 'minimum' AND list_max(map_values(terms)::DOUBLE[]) > 1
        THEN error('A weight is from 0 to 1, or with the t-norm minimum any finite number from 0')
    WHEN terms IS NOT NULL THEN coalesce(list_sum(map_values(terms)::DOUBLE[]), 0)
END;

CREATE OR REPLACE MACRO _fuzzy_shared(a, b, name) AS coalesce(list_sum(list_transform(
    map_entries(a),
    lambda _term: _t_norm(
        coalesce(_term.value::DOUBLE, 0), coalesce(map_extract_value(b, _term.key)::DOUBLE, 0), name
    )
)), 0);

CREATE OR REPLACE MACRO fuzzy_jaccard(a, b, t_norm := 'minimum') AS list_transform(
    [[_fuzzy_shared(a, b, t_norm), _fuzzy_size(a, t_norm) + _fuzzy_size(b, t_norm)]],
    lambda _sums: CASE WHEN _sums[2] = 0 THEN 0 ELSE _sums[1] / (_sums[2] - _sums[1]) END
)[1];
COMMENT ON MACRO fuzzy_jaccard IS
    'The Jaccard similarity of two maps of term to weight. t_norm: minimum, product or lukasiewicz.';
