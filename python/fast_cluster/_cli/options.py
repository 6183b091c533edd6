"""The command line. A method's options and their defaults come from its function's signature."""

import inspect
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import fast_cluster as fc

from .._methods import choose
from .._methods.evaluate import SCORES

#: Each subcommand's function, and its line in the help.
METHODS = {
    "kmeans": ("kmeans", "k round clusters around their means"),
    "fuzzy-cmeans": ("fuzzy_cmeans", "k-means with graded memberships"),
    "gmm": ("gmm", "a mixture of k Gaussians"),
    "kprototypes": ("kprototypes", "k clusters of a table with categories and gaps"),
    "kmedoids": ("kmedoids", "k clusters around actual rows, in any metric"),
    "dbscan": ("dbscan", "dense clusters of any shape, and noise"),
    "hdbscan": ("hdbscan", "clusters of any shape and density, and noise"),
    "optics": ("optics", "clusters as valleys of density, at all radii at once"),
    "mean-shift": ("mean_shift", "clusters around the peaks of density"),
    "leaders": ("leaders", "near-duplicates: all rows within a radius of a leading one"),
    "leiden": ("leiden", "communities of the neighbour graph, such as topics"),
    "spectral": ("spectral", "k weakly joined parts of the neighbour graph"),
    "linkage": ("linkage", "a hierarchy built by merging, then cut"),
    "diana": ("diana", "a hierarchy built by splitting, then cut"),
    "monothetic": ("monothetic", "clusters defined by rules on two-valued columns"),
    "birch": ("birch", "clusters from a one-pass summary of the rows"),
    "online-kmeans": ("OnlineKMeans", "k-means that takes each row once, in order"),
    "choose-k": ("choose_k", "the best of several numbers of clusters"),
    "knn-graph": ("knn_graph", "each row's nearest rows, as a list of edges"),
}
#: The subcommands that write a table about clusters, and their lines in the help.
JUDGES = {
    "compare": "how far two clusterings of the same rows agree",
    "evaluate": "scores of a clustering: silhouette, Davies-Bouldin, Calinski-Harabasz and DBCV",
    "stability": "how well each cluster of a method comes back in refits on subsamples",
}
HIERARCHIES = ("linkage", "diana")
#: The subcommand that writes edges instead of labelled rows.
GRAPH = "knn-graph"
PARQUET_SUFFIXES = (".parquet", ".pq")
_TABLE_SUFFIXES: tuple[str, ...] = (".csv", ".tsv", ".txt", ".dat", *PARQUET_SUFFIXES)
TEXT_OPTIONS = ("delimiter", "decimal", "quote", "date_format", "header_line", "footer", "encoding")


def function_of(command: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(fc, METHODS.get(command, [command])[0])
    return function


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def keywords_of(options: Namespace) -> dict[str, Any]:
    """The options that were given for the function."""
    keywords = {name: value for name, value in vars(options).items() if name in KEYWORDS}
    return keywords | ({"progress": False} if options.quiet else {})


def _range(text: str) -> Sequence[int]:
    first, dash, last = text.partition("-")
    try:
        return range(int(first), int(last) + 1) if dash else sorted(map(int, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"must be like 2-10 or 2,4,8, but is {text!r}") from None


def _whole(text: str) -> int:
    if not text.isdecimal() or int(text) > sys.maxsize:
        raise ArgumentTypeError(f"must be a whole number from 0, but is {text!r}")
    return int(text)


def _scores(text: str) -> list[str]:
    names = text.replace("-", "_").split(",")
    if not set(names) <= set(SCORES):
        raise ArgumentTypeError(f"must be among {','.join(SCORES)}, but is {text!r}")
    return names


def _delimiter(text: str) -> str:
    text = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(text.encode()) != 1 or text in '"\r\n':
        raise ArgumentTypeError(f"must be one ASCII character, 'tab' or 'space', but is {text!r}")
    return text


def _output(suffixes: Sequence[str], text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in ("", *suffixes):
        raise ArgumentTypeError(
            f"cannot write {path.suffix} files, only {', '.join(suffixes)}; without -o, text goes "
            "to standard output"
        )
    return path


#: The keywords that a command line can give: how to read each (None for a switch), and its help.
KEYWORDS: dict[str, tuple[Callable[[str], Any] | None, str]] = {
    "k": (int, "the number of clusters"),
    "ks": (_range, "the numbers of clusters to try, like 2-10 or 2,4,8"),
    "eps": (float, "the radius of a neighbourhood, in the metric's units"),
    "min_pts": (float, "how many rows within reach, itself included, make a row dense"),
    "min_cluster_size": (int, "the fewest rows in a cluster"),
    "max_cluster_size": (int, "split clusters with more rows than this"),
    "method": (str, "which method"),
    "metric": (str, "the distance, such as euclidean, cosine, gower, minkowski:3 or dtw:12"),
    "selection": (str, "eom for the most stable clusters, leaf for the finest"),
    "selection_eps": (float, "do not split clusters below this distance"),
    "allow_single_cluster": (None, "allow one cluster of all dense rows"),
    "max_eps": (float, "the largest radius of a neighbourhood"),
    "xi": (float, "the least share by which reachability falls into a cluster"),
    "bandwidth": (float, "the radius of a neighbourhood (default: chosen from the rows)"),
    "quantile": (float, "take the mean radius that holds this share of the rows"),
    "seeds": (str, "where to start: auto, rows or bins"),
    "min_bin_size": (int, "the fewest rows that make a bin a seed"),
    "covariance": (str, "full, tied, diag or spherical"),
    "prior": (str, "dirichlet_process drops the components that are not needed"),
    "reg": (float, "the regularisation of covariances"),
    "m": (float, "the fuzziness, above 1"),
    "init": (str, "how to start"),
    "sample": (int, "search among this many rows, and then label all"),
    "n_init": (int, "the number of starts"),
    "refine": (None, "escape local optima by moving centres (default: on)"),
    "max_iter": (int, "the most iterations"),
    "tol": (float, "the change at which iterations stop"),
    "max_depth": (int, "the most tests in a rule"),
    "criterion": (str, "what decides a split"),
    "threshold": (float, "the largest extent of a subcluster, at first"),
    "max_subclusters": (int, "the most subclusters kept"),
    "branching": (int, "the most entries in a node of the tree"),
    "forget": (float, "how far each row moves its centre, in (0, 1]"),
    "min_size": (int, "the fewest rows in a cluster"),
    "max_size": (int, "the most rows in a cluster"),
    "n_neighbors": (int, "how many nearest rows each row is joined to"),
    "resolution": (float, "higher gives more clusters"),
    "recall": (float, "the share of the true neighbours to find; 1 is exact"),
    "radius": (float, "how far from its leader a row may be"),
    "order": (str, "which rows lead first: rows or density"),
    "standardize": (None, "give each column unit variance first"),
    "allow_missing": (None, "fit and label rows with gaps, by the cells that are there"),
    "linkage": (str, "with --method linkage, its rule, such as ward or average"),
    "height": (float, "cut the tree at this distance"),
    "n_resamples": (int, "the number of refits"),
    "fraction": (float, "the share of the rows in a refit (default: 0.5, or 0.8 for densities)"),
    "n_features": (int, "the dimension in DBCV, which a matrix of distances needs"),
    "seed": (int, "the same seed gives the same clusters"),
    "n_threads": (int, "the most threads that the method uses"),
}
#: Where a keyword means something else.
_PURPOSES = {
    (GRAPH, "k"): "the number of neighbours",
    ("choose-k", "ks"): "the numbers of clusters to try, like 2-6 or 2,4,8 (default: 2-10)",
    ("choose-k", "criterion"): f"the score that chooses: {', '.join(SCORES)}, bic or stability",
    ("choose-k", "method"): f"{', '.join(choose.METHODS)} (default: kmeans)",
    ("stability", "method"): "the subcommand whose clusters to test (default: kmeans)",
}
#: The methods that stability can repeat.
_REPEATABLE = [name for name in METHODS if name not in ("online-kmeans", "choose-k", GRAPH)]


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = build_parser()
    options, rest = parser.parse_known_args(argv)
    # argparse settles an optional INPUT as soon as it has MODEL, so a later one is left over.
    if options.input == Path("-") and rest and (rest[0] == "-" or not rest[0].startswith("-")):
        options.input = Path(rest.pop(0))
    if options.command == "compare" and options.other is None and rest and rest[0][:1] != "-":
        options.other = Path(rest.pop(0))
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="fast-cluster",
        description="Cluster the rows of a table, and print them with a last column 'cluster'.",
        epilog="Example: fast-cluster kmeans in.csv -k 3 --standardize -o out.csv",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {fc.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (function, purpose) in METHODS.items():
        aliases = [function] if function.islower() and function != name else []
        command = commands.add_parser(name, aliases=aliases, help=purpose, description=purpose)
        command.set_defaults(command=name)
        _add_method(command, name)
        _add_files(command, name)
        command.add_argument("--save", type=Path, metavar="MODEL", help="save the result here")
    for name, purpose in JUDGES.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.set_defaults(command=name, save=None)
        _add_method(command, name)
        _add_files(command, name)
        _add_labels(command, name)
    purpose = "label new rows with a saved model"
    command = commands.add_parser("predict", help=purpose, description=purpose)
    command.set_defaults(command="predict", save=None, weights=None)
    command.add_argument("model", type=Path, metavar="MODEL", help="a file written by --save")
    _add_keyword(command, "n_threads")
    _add_files(command, "predict")
    return parser


def _add_method(command: ArgumentParser, name: str) -> None:
    parameters = inspect.signature(function_of(name)).parameters
    handed_on = _handed_on(name)
    for keyword in KEYWORDS:
        if (name, keyword) == ("stability", "method"):
            purpose, spelt = _PURPOSES[name, keyword], lambda text: text.replace("_", "-")
            command.add_argument(
                "--method", type=spelt, choices=_REPEATABLE, default=SUPPRESS, help=purpose
            )
        elif keyword in parameters:
            _add_keyword(command, keyword, parameters[keyword].default)
        elif keyword in handed_on:
            _add_keyword(command, keyword)
    if name in HIERARCHIES:
        cut = command.add_mutually_exclusive_group(required=True)
        cut.add_argument("-k", "--k", dest="cut_k", metavar="K", type=int, help=KEYWORDS["k"][1])
        cut.add_argument("--height", dest="cut_height", type=float, help=KEYWORDS["height"][1])
    command.set_defaults(weights=None)
    if "sample_weight" in parameters or name in ("choose-k", "stability", "online-kmeans"):
        command.add_argument("--weights", metavar="COLUMN", help="the column of row weights")


def _handed_on(name: str) -> set[str]:
    """The keywords of the methods that a subcommand runs."""
    if name == "choose-k":
        functions = [function for function, _ in choose.METHODS.values()]
    elif name == "stability":
        functions = list(map(function_of, _REPEATABLE))
    else:
        return set()
    keywords = {"linkage"}.union(*(inspect.signature(each).parameters for each in functions))
    return keywords - {"k"} if name == "choose-k" else keywords | {"height"}


def _add_labels(command: ArgumentParser, name: str) -> None:
    add = partial(command.add_argument, metavar="COLUMN")
    if name == "compare":
        purpose = "the file with the second labels (default: INPUT)"
        command.add_argument("other", nargs="?", type=Path, metavar="OTHER", help=purpose)
        add("-a", help="the column of the first labels (default: the last clusters)")
        add("-b", help="the column of the second labels (default: likewise, or those before)")
    elif name == "evaluate":
        add("--labels", help="the column of labels (default: the last clusters)")
        purpose = "the file with the labels (default: INPUT)"
        command.add_argument("--labels-from", type=Path, metavar="FILE", help=purpose)
        purpose = "the scores to compute (default: all)"
        command.add_argument("--scores", type=_scores, metavar="A,B", help=purpose)
        purpose = "score rows with gaps, as those of a fit with this option are"
        command.add_argument("--allow-missing", action="store_true", default=SUPPRESS, help=purpose)


def _add_keyword(command: ArgumentParser, keyword: str, default: object = None) -> None:
    """An option that is absent unless given, so that the function's own default applies."""
    read, purpose = KEYWORDS[keyword]
    purpose = _PURPOSES.get((command.get_default("command"), keyword), purpose)
    flags = ["-k"] * (keyword in ("k", "ks")) + [flag_of(keyword)]
    if read is None:
        action = BooleanOptionalAction if keyword == "refine" else "store_true"
        command.add_argument(*flags, action=action, default=SUPPRESS, help=purpose)
        return
    required = default is inspect.Parameter.empty
    if default is not None and not required:
        purpose += f" (default: {default})"
    command.add_argument(*flags, type=read, required=required, default=SUPPRESS, help=purpose)


def _add_files(command: ArgumentParser, name: str) -> None:
    add = command.add_argument
    add(
        "input",
        nargs="?",
        type=Path,
        default="-",
        metavar="INPUT",
        help="a text, Parquet, .npy or sparse .npz file, or a folder of Parquet files "
        "(default: text on standard input)",
    )
    if name != "compare":
        add("--columns", metavar="A,B", help="the columns to use (default: the numeric ones)")
        add("--exclude", metavar="A,B", help="columns to leave out of the default choice")
    suffixes = _TABLE_SUFFIXES if name in JUDGES else (*_TABLE_SUFFIXES, ".npy")
    suffixes += (".npz",) * (name == GRAPH)
    add("-o", "--output", type=partial(_output, suffixes), metavar="OUT", help=", ".join(suffixes))
    add("-q", "--quiet", action="store_true", help="report only warnings and errors")
    command.set_defaults(missing=None, plot=None, probability=False, anomaly=False)
    if name not in (GRAPH, "compare"):
        add(
            "--missing",
            choices=["stop", "skip"],
            help="whether a row with a missing value is an error or is left out (default: stop, "
            "unless the method takes missing values)",
        )
    if name not in (GRAPH, *JUDGES):
        _add_labelling(command, name)
    add = command.add_argument_group("text input, where the file leaves a doubt").add_argument
    add(
        "--delimiter",
        type=_delimiter,
        metavar="CHAR",
        help="what separates cells, or 'tab' or 'space'",
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--quote", choices=["double", "none"], help='whether " can enclose a cell')
    add("--date-format", metavar="FORMAT", help="as for strptime, such as %%d/%%m/%%Y")
    add("--header-line", type=_whole, metavar="N", help="the line of column names; 0 for none")
    add("--footer", type=_whole, metavar="N", help="how many last lines are not data")
    add("--encoding", help="such as cp1252 or utf-16 (default: UTF-8)")


def _add_labelling(command: ArgumentParser, name: str) -> None:
    add = command.add_argument
    add("--explain", action="store_true", help="report, and --plot, what sets each cluster apart")
    add("--top", type=_whole, metavar="N", help="explain by N columns a cluster (default: 3)")
    if name in ("gmm", "fuzzy-cmeans", "hdbscan", "choose-k", "predict"):
        add("--probability", action="store_true", help="add how firmly a row is in its cluster")
    if name in ("gmm", "hdbscan", "choose-k", "predict"):
        add("--anomaly", action="store_true", help="add a score that is higher for odd rows")
    add("--plot", type=Path, metavar="PNG", help="draw the result here (.png, .svg or .pdf)")
    add(
        "--formulas",
        choices=["keep", "escape"],
        help="whether text that a spreadsheet would run gets a leading apostrophe "
        "(default: escape)",
    )
