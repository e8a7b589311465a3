from pathlib import Path
from typing import Annotated

from typer import Option


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the cohort and results go.")] = Path("demo"),
) -> None:
    """Run a small synthetic cohort with a known answer."""
    import cpath_race as cr
    from cpath_race.artifacts import output_folder
    from cpath_race.reports.performance import performance_findings
    from cpath_race.synthetic.skin import write_skin_cohort

    cohort = write_skin_cohort(output_folder(out))
    store = cr.extract(cohort, out / "features", encoder="resnet18")
    model = cr.train(cohort, store, label="group", out=out / "model")
    assert model.predictions is not None
    example = model.predictions.sort_values("p_B")["slide"].iloc[-1]
    model.attention(out / "slides" / f"{example}.svs", store).save(out / "maps" / example)
    print("The cohort is synthetic: group B has granules planted in its epidermis.")
    print(*performance_findings(model.results), sep="\n")
    print(f"Attention maps: {out / 'maps' / example}\nReport: {out / 'model' / 'report.html'}")
