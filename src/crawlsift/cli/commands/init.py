import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import print_json, print_warnings, say

PANEL = options.BUILD


def init(
    lake: options.LakeArgument,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Create a lake, or change its settings.

    Optional: `ingest` creates a lake too. Every setting is written to LAKE/crawlsift.toml.

    Example: `crawlsift init lake --set threshold=0.9`
    """
    result = crawlsift.init(lake, preset=preset, settings=options.parse_assignments(assignments))
    if as_json:
        print_json(result)
    else:
        say(f"The lake's settings are in {result['lake']}/crawlsift.toml.\n{result['banding']}")
    print_warnings(result)
