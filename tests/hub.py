"""Loading folders with Hugging Face's `datasets`, which reaches no network here."""

import os
import tempfile

os.environ["HF_DATASETS_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def loaded(folder, column="text"):
    """By config and split, the values of a column."""
    import datasets

    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as cache:
        return {
            name: {
                split: list(rows[column])
                for split, rows in datasets.load_dataset(str(folder), name, cache_dir=cache).items()
            }
            for name in datasets.get_dataset_config_names(str(folder))
        }
