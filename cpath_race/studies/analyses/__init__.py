"""The analyses that a study file may name. Each is a module here, and loads only when it is named."""

from importlib import import_module

from cpath_race.errors import InputError, suggestion
from cpath_race.studies.analysis import Analysis

ANALYSES = {
    "cohort": "cohort:Cohort",
    "performance": "performance:Performance",
    "phenotypes": "phenotypes:Phenotypes",
    "attention": "attention:Attention",
    "ablation": "ablation:Ablation",
    "prevalence_shift": "prevalence_shift:PrevalenceShift",
    "underdiagnosis": "underdiagnosis:Underdiagnosis",
    "transfer": "transfer:Transfer",
    "representation": "representation:Representation",
    "atlas": "atlas:Atlas",
    "saliency": "saliency:Saliency",
    "frequency": "frequency:Frequency",
    "occlusion": "occlusion:Occlusion",
    "measurements": "measurements:Measurements",
    "agreement": "agreement:Agreement",
    "readers": "readers:Readers",
    "associations": "associations:Associations",
    "concepts": "concepts:Concepts",
    "clusters": "clusters:Clusters",
    "naming": "naming:Naming",
    "counterfactuals": "counterfactuals:Counterfactuals",
    "balancing": "balancing:Balancing",
    "audit": "audit:Audit",
    "dependence": "audit:Dependence",
    "harm": "audit:Harm",
    "encoding": "audit:Encoding",
    "confounding": "audit:Confounding",
    "use": "audit:Use",
    "mitigation": "mitigation:Mitigation",
}


def find_analysis(name: str) -> type[Analysis]:
    if name not in ANALYSES:
        raise InputError(f"There is no such analysis. {suggestion(name, ANALYSES)}")
    module, _, kind = ANALYSES[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), kind)
