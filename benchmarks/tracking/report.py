"""The benchmark's tables and plot."""

from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure

PEER = "peer"

type Results = dict[str, dict[str, dict[str, float]]]
"""Metrics by method and clip. A method's name is its detector, and its variant after a comma."""


def format_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_results(results: Results) -> str:
    clip_names = list(next(iter(results.values())))
    by_clip = [[clip, *(f"{r[clip]['HOTA']:.1f}" for r in results.values())] for clip in clip_names]
    summary = [
        [
            method,
            *(f"{_compute_mean(results, method, name):.1f}" for name in ("HOTA", "IDF1")),
            f"{_compute_cpu_ms(results, method):.1f}",
            f"{_compute_cpu_ms(results, method) / _compute_cpu_ms(results, PEER):.3f}"
            if PEER in results
            else "",
        ]
        for method in results
    ]
    header = ["method", "mean HOTA", "mean IDF1", "CPU ms a frame", "of the peer's"]
    return format_table(["HOTA", *results], by_clip) + "\n\n" + format_table(header, summary)


def plot_results(results: Results, path: Path) -> None:
    """Mean HOTA against CPU time, with a line for each detector over `cpu_budget`."""
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    series: dict[str, list[tuple[float, float, str]]] = {}
    for method in (each for each in results if "cross-validated" not in each):
        detector, _, variant = method.partition(", ")
        point = _compute_cpu_ms(results, method), _compute_mean(results, method, "HOTA")
        series.setdefault(detector, []).append((*point, variant.removeprefix("cpu_budget ")))
    for detector, points in series.items():
        cpu_ms, hota, variants = zip(*sorted(points), strict=True)
        label = "YOLO on every frame + BoT-SORT" if detector == PEER else f"bio_vision, {detector}"
        axes.plot(cpu_ms, hota, "ks" if detector == PEER else "o-", label=label)
        for x, y, variant in zip(cpu_ms, hota, variants, strict=True):
            text = "" if detector == PEER else variant or "default"
            axes.annotate(text, (x, y), xytext=(4, -11), textcoords="offset points", fontsize=8)
    axes.set(xscale="log", xlabel="CPU ms a frame (labels: cpu_budget)", ylabel="mean HOTA")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    axes.margins(0.1)
    axes.grid(alpha=0.3, which="both")
    axes.legend()
    figure.savefig(path, dpi=120)


def _compute_mean(results: Results, method: str, metric: str) -> float:
    return mean(metrics[metric] for metrics in results[method].values())


def _compute_cpu_ms(results: Results, method: str) -> float:
    runs = results[method].values()
    return 1000 * sum(run["cpu_s"] for run in runs) / sum(run["frames"] for run in runs)
