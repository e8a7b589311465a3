"""Options that ``train`` and ``finetune`` share."""

from typing import Annotated

from typer import Option

Bag = Annotated[
    str | None, Option(metavar="COL", help="Images that share this column, such as patient, form one bag.")
]
Uncertain = Annotated[
    str, Option(help="For labels of 1, 0 and -1, what the -1 counts as: drop, positive, negative or class.")
]
Blank = Annotated[
    str | None, Option(metavar="VALUE", help="The label of an empty cell. By default its slide is left out.")
]
Mitigation = Annotated[
    str | None, Option(metavar="METHOD", help="reweight, group-dro, adversary, leace or last-layer.")
]
Attribute = Annotated[
    str | None, Option(metavar="COL", help="What the mitigation works against, such as sex.")
]
MitigationStrength = Annotated[
    float | None, Option(metavar="X", help="Scales the method's own knob. By default 1.")
]
