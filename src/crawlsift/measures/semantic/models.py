"""Finding the model that the setting `embedding` names, and holding it to its checksum."""

import hashlib
import json
import re
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple

from crawlsift.errors import CrawlsiftError, UsageError

_CHECKSUMS = {"retsim": "adffd42c902e1ac8", "minilm": "b50d52d62ab886a1"}
_RETSIM = "unisim/embedder/models/text/retsim/v1.onnx"
_MINILM = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
TOKENIZER, POOLING, WINDOW = "tokenizer.json", "1_Pooling/config.json", "sentence_bert_config.json"
_MODULES, _LAYERS = "modules.json", ("Transformer", "Pooling", "Normalize")
POOLED_TOKENS = {
    **dict.fromkeys(("mean", "mean_tokens"), slice(None)),
    **dict.fromkeys(("cls", "cls_token"), slice(1)),
    "lasttoken": slice(-1, None),
}
_PINNED = re.compile(r"(.+)@([0-9a-f]{16})", re.DOTALL)
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)


class Files(NamedTuple):
    weights: Path
    folder: Path | None
    """That of a sentence model."""

    def checksum(self) -> str:
        paths = [self.weights, *sorted(self.weights.parent.glob("model.onnx?data*"))]
        if self.folder:
            paths += [self.folder / name for name in (TOKENIZER, POOLING, WINDOW)]
        digest = hashlib.sha256()
        for path in filter(Path.is_file, paths):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]

    def read(self, path: str) -> Any:
        """A JSON file of the folder, which is empty if it is not there."""
        if not self.folder or not (file := self.folder / path).is_file():
            return {}
        try:
            return json.loads(file.read_bytes())
        except ValueError as error:
            raise UsageError(f"{path} of {self.folder} is not JSON: {error}.") from None

    def pooling(self) -> str:
        """As in sentence-transformers, `pooling_mode` overrules the flags."""
        config, prefix = self.read(POOLING), "pooling_mode_"
        flags = (
            key.removeprefix(prefix) for key in config if key.startswith(prefix) and config[key]
        )
        return str(config.get("pooling_mode") or " and ".join(flags) or "mean")


def pinned(embedding: str) -> str:
    """As a lake notes it: any but our two named models, with the checksum that it has now."""
    if _PINNED.fullmatch(embedding):
        return embedding
    embedding = _MULTILINGUAL if embedding.lower() == "multilingual" else embedding
    files = _find(embedding)
    if embedding in _CHECKSUMS:
        return embedding
    _require_known_modules(embedding, files)
    is_here = Path(embedding).expanduser().is_dir()
    return f"{Path(embedding).expanduser().absolute() if is_here else embedding}@{files.checksum()}"


def _require_known_modules(name: str, files: Files) -> None:
    """The vectors of any other would not be the model's, and nothing would show it."""
    pooling = files.pooling()
    unknown = [] if pooling in POOLED_TOKENS else [f"{pooling} pooling"]
    layers = (str(module.get("type")).rpartition(".")[2] for module in files.read(_MODULES))
    unknown += [f"a {layer} module" for layer in layers if layer not in _LAYERS]
    if unknown:
        raise UsageError(
            f"{name} has {unknown[0]}, which crawlsift does not apply. Compute its vectors "
            "yourself, and give them with embedding=column:NAME."
        )


def name_and_checksum(embedding: str) -> tuple[str, str]:
    if embedding in _CHECKSUMS:
        return embedding, _CHECKSUMS[embedding]
    if found := _PINNED.fullmatch(embedding):
        return found[1], found[2]
    raise UsageError(
        f"The setting embedding = {embedding!r} lacks the model's checksum. To note it, run "
        "`crawlsift init LAKE --set embedding=MODEL`."
    )


def files_of(embedding: str) -> Files:
    name, checksum = name_and_checksum(embedding)
    files = _find(name)
    if files.checksum() != checksum:
        anew = "" if name in _CHECKSUMS else f" To embed all anew, --set embedding={name} again."
        raise CrawlsiftError(
            f"The model {name} has changed: {files.weights} and its files have the checksum "
            f"{files.checksum()}, not {checksum}. Put the old ones back.{anew}"
        )
    if name not in _CHECKSUMS:
        _require_known_modules(name, files)
    return files


def _find(name: str) -> Files:
    needs = ["unisim"] if name == "retsim" else ["tokenizers", "huggingface_hub"]
    if missing := [package for package in ("onnxruntime", *needs) if not util.find_spec(package)]:
        extra = "retsim" if name == "retsim" else "semantic"
        raise UsageError(f"embedding = {name!r} needs {missing[0]}: install crawlsift[{extra}].")
    if name == "retsim":
        # Only its weights are used. Importing it would load pandas, ONNX and an index.
        return Files(Path(str(metadata.distribution("unisim").locate_file(_RETSIM))), None)
    folder = Path(name).expanduser()
    if name == "minilm":
        folder = _from_hub(*_MINILM)
    elif not folder.is_dir():
        if not _HUB_NAME.fullmatch(name) or folder.parent.is_dir():
            raise UsageError(
                f"embedding is {name!r}, and there is no such folder. It can also be retsim, "
                "minilm, multilingual, a model on the Hugging Face Hub as OWNER/NAME, or "
                "column:NAME."
            )
        folder = _from_hub(name, None)
    if files := _in_folder(folder):
        return files
    raise UsageError(
        f"{name} is no ONNX sentence model: it must have {TOKENIZER}, and "
        f"{' or '.join(_WEIGHTS)}. Export it with `optimum-cli export onnx`."
    )


def _in_folder(folder: Path) -> Files | None:
    weights = next((folder / path for path in _WEIGHTS if (folder / path).is_file()), None)
    return Files(weights, folder) if weights and (folder / TOKENIZER).is_file() else None


def _from_hub(name: str, revision: str | None) -> Path:
    """The network is used only if this machine's cache lacks the model."""
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache

    wanted = [*(f"{path}*" for path in _WEIGHTS), TOKENIZER, POOLING, WINDOW, _MODULES]
    try:
        cached = try_to_load_from_cache(name, TOKENIZER, revision=revision)
        if isinstance(cached, str) and _in_folder(folder := Path(cached).parent):
            if (folder / _MODULES).is_file() or not (folder / POOLING).is_file():
                return folder
            # It may be cached in part. A snapshot's folder is named for its revision.
            with suppress(OSError):
                hf_hub_download(name, _MODULES, revision=folder.name)
            return folder
        return Path(snapshot_download(name, revision=revision, allow_patterns=wanted))
    except Exception as error:  # the Hub's, its HTTP client's, or the disk's
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CrawlsiftError(
            f"Cannot fetch the model {name} from the Hugging Face Hub: {cause}. Check its name "
            "and the network, or give a folder that holds the model."
        ) from error
